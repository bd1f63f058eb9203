/* Prints what the functions that we wrap return, and what they leave in `errno`. libc alone is the judge:
 * the output must be the same with the preloaded library. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "asleep.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
/* No call here has a reason to set it. */
#define UNTOUCHED EDOM
#define SHOW(call) (errno = UNTOUCHED, show(#call, (long)(call)))

static void show(const char *call, long result) {
    int error = errno;
    printf("  %s = %ld, errno %d\n", call, result, error);
}

static struct timespec after(clockid_t clock, long milliseconds) {
    struct timespec time;
    clock_gettime(clock, &time);
    long nanos = time.tv_nsec + milliseconds % 1000 * 1000000;
    return (struct timespec){time.tv_sec + milliseconds / 1000 + nanos / 1000000000, nanos % 1000000000};
}

#define SOON(clock) ((struct timespec[]){after(clock, 1)})
#define LATE(clock) ((struct timespec[]){after(clock, 3600000)})

/* Past, before the epoch, and two that are no times. */
static const struct timespec DEADLINES[] = {{1, 0}, {-1, 0}, {1, -1}, {LONG_MAX, 1000000000}};
static const clockid_t CLOCKS[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_PROCESS_CPUTIME_ID};

/* A call on another thread. Its result is shown when it is joined, so that the order is fixed. */
typedef struct {
    int (*call)(void *);
    void *argument;
    pthread_t thread;
    pid_t id;
    int result, error;
} Other;

static void *run_other(void *argument) {
    Other *other = argument;
    announce(&other->id);
    errno = UNTOUCHED;
    other->result = other->call(other->argument);
    other->error = errno;
    return NULL;
}

static Other *start(int (*call)(void *), void *argument) {
    Other *other = calloc(1, sizeof *other);
    other->call = call, other->argument = argument;
    CHECK(pthread_create(&other->thread, NULL, run_other, other) == 0);
    return other;
}

static Other *start_blocked(int (*call)(void *), void *argument) {
    Other *other = start(call, argument);
    until_asleep(&other->id);
    usleep(2000);
    return other;
}

static void join(Other *other) {
    void *value;
    CHECK(pthread_join(other->thread, &value) == 0);
    if (value == PTHREAD_CANCELED) printf("  the other thread was cancelled\n");
    else printf("  the other thread got %d, errno %d\n", other->result, other->error);
    free(other);
}

/* Mutexes */

typedef struct {
    const char *name;
    int type, robust, protocol, shared;
} Kind;

static const Kind KINDS[] = {
    {.name = "plain"},
    {.name = "adaptive", .type = PTHREAD_MUTEX_ADAPTIVE_NP},
    {.name = "recursive", .type = PTHREAD_MUTEX_RECURSIVE},
    {.name = "error-checking", .type = PTHREAD_MUTEX_ERRORCHECK},
    {.name = "robust", .robust = PTHREAD_MUTEX_ROBUST},
    {.name = "priority-inheriting", .protocol = PTHREAD_PRIO_INHERIT},
    {.name = "robust and inheriting", .robust = PTHREAD_MUTEX_ROBUST, .protocol = PTHREAD_PRIO_INHERIT},
    {.name = "process-shared", .shared = PTHREAD_PROCESS_SHARED},
};

static void *shared_page(void) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static pthread_mutex_t *new_mutex(Kind kind) {
    pthread_mutex_t *mutex = kind.shared ? shared_page() : malloc(sizeof *mutex);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, kind.type);
    pthread_mutexattr_setrobust(&attributes, kind.robust);
    pthread_mutexattr_setprotocol(&attributes, kind.protocol);
    pthread_mutexattr_setpshared(&attributes, kind.shared);
    CHECK(pthread_mutex_init(mutex, &attributes) == 0);
    return mutex;
}

static int unlocked(int result, pthread_mutex_t *mutex) {
    if (result == 0 || result == EOWNERDEAD) CHECK(pthread_mutex_unlock(mutex) == 0);
    return result;
}

static int lock_only(void *mutex) { return pthread_mutex_lock(mutex); }
static int unlock_only(void *mutex) { return pthread_mutex_unlock(mutex); }
static int lock(void *mutex) { return unlocked(pthread_mutex_lock(mutex), mutex); }
static int lock_timed(void *mutex) { return unlocked(pthread_mutex_timedlock(mutex, LATE(CLOCK_REALTIME)), mutex); }

static int lock_clocked(void *mutex) {
    return unlocked(pthread_mutex_clocklock(mutex, CLOCK_REALTIME, LATE(CLOCK_REALTIME)), mutex);
}

static int try_mutex(void *mutex) {
    SHOW(unlocked(pthread_mutex_trylock(mutex), mutex));
    SHOW(unlocked(pthread_mutex_timedlock(mutex, SOON(CLOCK_REALTIME)), mutex));
    for (size_t d = 0; d < COUNT(DEADLINES); d++) {
        SHOW(unlocked(pthread_mutex_timedlock(mutex, &DEADLINES[d]), mutex));
        for (size_t c = 0; c < COUNT(CLOCKS); c++)
            SHOW(unlocked(pthread_mutex_clocklock(mutex, CLOCKS[c], &DEADLINES[d]), mutex));
    }
    return errno = 0;
}

static void mutexes(Kind kind) {
    printf("a %s mutex\n", kind.name);
    pthread_mutex_t *mutex = new_mutex(kind);
    int knows_owner = kind.type == PTHREAD_MUTEX_RECURSIVE || kind.type == PTHREAD_MUTEX_ERRORCHECK;
    try_mutex(mutex);
    if (knows_owner || kind.robust) SHOW(pthread_mutex_unlock(mutex));
    SHOW(pthread_mutex_lock(mutex));
    join(start(try_mutex, mutex));
    Other *others[] = {start_blocked(lock, mutex), start_blocked(lock_timed, mutex), start_blocked(lock_clocked, mutex)};
    if (knows_owner || kind.robust) join(start(unlock_only, mutex));
    if (knows_owner) SHOW(lock(mutex)), try_mutex(mutex);
    SHOW(pthread_mutex_unlock(mutex));
    for (size_t i = 0; i < COUNT(others); i++) join(others[i]);
    SHOW(pthread_mutex_destroy(mutex));
    SHOW(pthread_mutex_lock(mutex));
}

static Other *heir;

static int die_with_an_heir(void *mutex) {
    CHECK(pthread_mutex_lock(mutex) == 0);
    heir = start_blocked(lock, mutex);
    return errno = 0;
}

static void dead_owners(Kind kind) {
    printf("a %s mutex whose owner dies\n", kind.name);
    pthread_mutex_t *mutex = new_mutex(kind);
    join(start(lock_only, mutex));
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
    SHOW(pthread_mutex_consistent(mutex));
    SHOW(pthread_mutex_unlock(mutex));
    SHOW(lock(mutex));
    join(start(die_with_an_heir, mutex));
    join(heir);
    CHECK(lock(mutex) == ENOTRECOVERABLE);
    SHOW(lock_timed(mutex));
    SHOW(lock(mutex));
    join(start(lock, mutex));
}

/* Readers' and writers' locks */

static int released(int result, pthread_rwlock_t *rwlock) {
    if (result == 0) CHECK(pthread_rwlock_unlock(rwlock) == 0);
    return result;
}

static int read_lock(void *rwlock) { return released(pthread_rwlock_rdlock(rwlock), rwlock); }
static int write_lock(void *rwlock) { return released(pthread_rwlock_wrlock(rwlock), rwlock); }
static int read_timed(void *rwlock) { return released(pthread_rwlock_timedrdlock(rwlock, LATE(CLOCK_REALTIME)), rwlock); }

static int write_clocked(void *rwlock) {
    return released(pthread_rwlock_clockwrlock(rwlock, CLOCK_MONOTONIC, LATE(CLOCK_MONOTONIC)), rwlock);
}

static int try_rwlock(void *rwlock) {
    SHOW(released(pthread_rwlock_tryrdlock(rwlock), rwlock));
    SHOW(released(pthread_rwlock_trywrlock(rwlock), rwlock));
    SHOW(released(pthread_rwlock_timedrdlock(rwlock, SOON(CLOCK_REALTIME)), rwlock));
    SHOW(released(pthread_rwlock_clockwrlock(rwlock, CLOCK_MONOTONIC, SOON(CLOCK_MONOTONIC)), rwlock));
    for (size_t d = 0; d < COUNT(DEADLINES); d++) {
        SHOW(released(pthread_rwlock_timedrdlock(rwlock, &DEADLINES[d]), rwlock));
        SHOW(released(pthread_rwlock_timedwrlock(rwlock, &DEADLINES[d]), rwlock));
        for (size_t c = 0; c < COUNT(CLOCKS); c++) {
            SHOW(released(pthread_rwlock_clockrdlock(rwlock, CLOCKS[c], &DEADLINES[d]), rwlock));
            SHOW(released(pthread_rwlock_clockwrlock(rwlock, CLOCKS[c], &DEADLINES[d]), rwlock));
        }
    }
    return errno = 0;
}

static void rwlocks(int preference, int shared) {
    printf("an rwlock with preference %d and sharing %d\n", preference, shared);
    pthread_rwlock_t rwlock;
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, preference);
    pthread_rwlockattr_setpshared(&attributes, shared);
    CHECK(pthread_rwlock_init(&rwlock, &attributes) == 0);
    try_rwlock(&rwlock);

    SHOW(pthread_rwlock_rdlock(&rwlock));
    join(start(try_rwlock, &rwlock));
    Other *writer = start_blocked(write_lock, &rwlock);
    join(start(try_rwlock, &rwlock));
    if (preference == PTHREAD_RWLOCK_PREFER_READER_NP) SHOW(read_lock(&rwlock));
    SHOW(pthread_rwlock_unlock(&rwlock));
    join(writer);

    SHOW(pthread_rwlock_wrlock(&rwlock));
    SHOW(read_lock(&rwlock));
    SHOW(write_lock(&rwlock));
    try_rwlock(&rwlock);
    join(start(try_rwlock, &rwlock));
    int (*calls[])(void *) = {read_lock, write_lock, read_timed, write_clocked};
    Other *others[COUNT(calls)];
    for (size_t i = 0; i < COUNT(calls); i++) others[i] = start_blocked(calls[i], &rwlock);
    SHOW(pthread_rwlock_unlock(&rwlock));
    for (size_t i = 0; i < COUNT(calls); i++) join(others[i]);
    SHOW(pthread_rwlock_destroy(&rwlock));
}

/* Condition variables */

typedef struct {
    pthread_cond_t condition;
    pthread_mutex_t *mutex;
    int variant;
} Monitor;

static int await(Monitor *monitor) {
    pthread_cond_t *condition = &monitor->condition;
    switch (monitor->variant) {
    case 0: return pthread_cond_wait(condition, monitor->mutex);
    case 1: return pthread_cond_timedwait(condition, monitor->mutex, LATE(CLOCK_REALTIME));
    default: return pthread_cond_clockwait(condition, monitor->mutex, CLOCK_MONOTONIC, LATE(CLOCK_MONOTONIC));
    }
}

static int await_signal(void *argument) {
    Monitor *monitor = argument;
    CHECK(pthread_mutex_lock(monitor->mutex) == 0);
    return unlocked(await(monitor), monitor->mutex);
}

static int signal_and_die(void *argument) {
    Monitor *monitor = argument;
    CHECK(pthread_mutex_lock(monitor->mutex) == 0);
    return pthread_cond_signal(&monitor->condition);
}

static void conditions(Kind kind) {
    printf("a condition with a %s mutex\n", kind.name);
    Monitor monitor = {.mutex = new_mutex(kind)};
    pthread_cond_t *condition = &monitor.condition;
    SHOW(pthread_cond_init(condition, NULL));
    if (kind.type == PTHREAD_MUTEX_ERRORCHECK || kind.robust) SHOW(await(&monitor));
    SHOW(pthread_mutex_lock(monitor.mutex));
    SHOW(pthread_cond_timedwait(condition, monitor.mutex, SOON(CLOCK_REALTIME)));
    for (size_t d = 0; d < COUNT(DEADLINES); d++) {
        SHOW(pthread_cond_timedwait(condition, monitor.mutex, &DEADLINES[d]));
        for (size_t c = 0; c < COUNT(CLOCKS); c++)
            SHOW(pthread_cond_clockwait(condition, monitor.mutex, CLOCKS[c], &DEADLINES[d]));
    }
    Other *other = start_blocked(lock, monitor.mutex);
    SHOW(pthread_cond_timedwait(condition, monitor.mutex, &DEADLINES[2]));
    SHOW(pthread_cond_timedwait(condition, monitor.mutex, SOON(CLOCK_REALTIME)));
    SHOW(pthread_mutex_unlock(monitor.mutex));
    join(other);
    for (; monitor.variant < 3; monitor.variant++) {
        other = start_blocked(await_signal, &monitor);
        SHOW(monitor.variant ? pthread_cond_signal(condition) : pthread_cond_broadcast(condition));
        join(other);
    }
    if (kind.robust) {
        other = start_blocked(await_signal, &monitor);
        join(start(signal_and_die, &monitor));
        join(other);
    }
    SHOW(pthread_cond_destroy(condition));
}

#ifdef __x86_64__
#define OLD(name) \
    extern typeof(pthread_cond_##name) old_##name; \
    __asm__(".symver old_" #name ", pthread_cond_" #name "@GLIBC_2.2.5");
OLD(init) OLD(destroy) OLD(wait) OLD(timedwait) OLD(signal) OLD(broadcast)

static int await_old(void *argument) {
    Monitor *monitor = argument;
    CHECK(pthread_mutex_lock(monitor->mutex) == 0);
    return unlocked(old_wait(&monitor->condition, monitor->mutex), monitor->mutex);
}

static void old_conditions(void) {
    printf("a condition of before glibc 2.3.2\n");
    Monitor monitor = {PTHREAD_COND_INITIALIZER, new_mutex(KINDS[0]), 0};
    for (int initialized = 0; initialized < 2; initialized++) {
        if (initialized) memset(&monitor.condition, 0xff, sizeof monitor.condition), SHOW(old_init(&monitor.condition, NULL));
        Other *other = start_blocked(await_old, &monitor);
        SHOW(initialized ? old_signal(&monitor.condition) : old_broadcast(&monitor.condition));
        join(other);
        SHOW(pthread_mutex_lock(monitor.mutex));
        SHOW(old_timedwait(&monitor.condition, monitor.mutex, SOON(CLOCK_REALTIME)));
        SHOW(old_timedwait(&monitor.condition, monitor.mutex, &DEADLINES[2]));
        SHOW(pthread_mutex_unlock(monitor.mutex));
        SHOW(old_destroy(&monitor.condition));
    }
}
#else
static void old_conditions(void) {}
#endif

/* Cancellation */

/* An error-checking mutex is unlocked only by its holder. */
static void clean_up(void *mutex) { CHECK(pthread_mutex_unlock(mutex) == 0 && printf("  cleaned up\n")); }

__attribute__((noipa)) static int await_cancellation(void *argument) {
    Monitor *monitor = argument;
    CHECK(pthread_mutex_lock(monitor->mutex) == 0);
    pthread_cleanup_push(clean_up, monitor->mutex);
    await(monitor);
    pthread_cleanup_pop(0);
    abort();
}

static int lock_and_test_cancellation(void *mutex) {
    SHOW(lock(mutex));
    pthread_testcancel();
    abort();
}

/* Says on standard error how many milliseconds the cancelled waits can have lasted. */
static void cancellation(void) {
    printf("cancellation\n");
    Monitor monitor = {PTHREAD_COND_INITIALIZER, new_mutex(KINDS[3]), 0};
    struct timespec began = after(CLOCK_MONOTONIC, 0);
    for (; monitor.variant < 3; monitor.variant++) {
        Other *other = start_blocked(await_cancellation, &monitor);
        usleep(20000);
        CHECK(pthread_cancel(other->thread) == 0);
        join(other);
        SHOW(lock(monitor.mutex));
    }
    struct timespec now = after(CLOCK_MONOTONIC, 0);
    fprintf(stderr, "%f\n", (now.tv_sec - began.tv_sec) * 1e3 + (now.tv_nsec - began.tv_nsec) / 1e6);

    /* Waiting for a mutex is no point of cancellation, and neither is recording that wait. */
    SHOW(pthread_mutex_lock(monitor.mutex));
    Other *other = start_blocked(lock_and_test_cancellation, monitor.mutex);
    CHECK(pthread_cancel(other->thread) == 0);
    usleep(2000);
    CHECK(pthread_mutex_unlock(monitor.mutex) == 0);
    join(other);
}

/* Processes */

static void reap(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    printf("  the child ended with %d\n", status);
}

static void fork_while_others_wait(void) {
    printf("a fork while others wait\n");
    pthread_mutex_t *mutex = new_mutex(KINDS[0]);
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    Monitor monitor = {PTHREAD_COND_INITIALIZER, new_mutex(KINDS[0]), 0};
    CHECK(pthread_mutex_lock(mutex) == 0 && pthread_rwlock_wrlock(&rwlock) == 0);
    Other *others[] = {start_blocked(lock, mutex), start_blocked(read_lock, &rwlock), start_blocked(await_signal, &monitor)};
    pid_t child = fork();
    if (child == 0) {
        Other *other = start_blocked(lock, mutex);
        SHOW(pthread_mutex_unlock(mutex));
        join(other);
        SHOW(lock(mutex));
        exit(0);
    }
    reap(child);
    SHOW(pthread_mutex_unlock(mutex));
    SHOW(pthread_rwlock_unlock(&rwlock));
    SHOW(pthread_cond_signal(&monitor.condition));
    for (size_t i = 0; i < COUNT(others); i++) join(others[i]);
}

static void between_processes(void) {
    printf("a mutex and a condition between processes\n");
    Monitor *monitor = shared_page();
    pid_t *id = shared_page();
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    SHOW(pthread_cond_init(&monitor->condition, &attributes));
    monitor->mutex = new_mutex((Kind){.robust = PTHREAD_MUTEX_ROBUST, .shared = PTHREAD_PROCESS_SHARED});
    CHECK(pthread_mutex_lock(monitor->mutex) == 0);
    pid_t child = fork();
    if (child == 0) announce(id), _exit(signal_and_die(monitor));
    until_asleep(id);
    SHOW(await(monitor));
    reap(child);
}

/* syscall */

static int wait_as_a_rust_mutex(void *word) { return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, NULL, -1); }
static int wait_as_a_parker(void *word) { return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 1, NULL); }
static void ignore(int signal) { (void)signal; }

/* Calls that never sleep, since no word at `address` has any of the values. */
static void futex_calls(char *address) {
    static const uint32_t values[] = {1, 2, 0x40000001, 0x7fffffff, 0xffffffff};
    for (size_t v = 0; v < COUNT(values); v++) {
        SHOW(syscall(SYS_futex, address, FUTEX_WAIT_BITSET_PRIVATE, values[v], NULL, NULL, -1));
        SHOW(syscall(SYS_futex, address, FUTEX_WAIT_PRIVATE, values[v], NULL));
        SHOW(syscall(SYS_futex, address, FUTEX_WAIT, values[v], &DEADLINES[0]));
        SHOW(syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, values[v]));
    }
    SHOW(syscall(SYS_futex, address, FUTEX_WAIT_PRIVATE, 1, address));
    SHOW(syscall(SYS_futex, address, FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, NULL, 0));
    SHOW(syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 1, 1L, address + 4, 0));
    SHOW(syscall(SYS_futex, address, 99, 1));
}

static void futexes(void) {
    /* One page that can be read, between one that cannot and one that is not there. They are far from where
     * the kernel puts other mappings, which would fill the hole. */
    long size = sysconf(_SC_PAGESIZE);
    char *guard = mmap((void *)0x3000000000, 4 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *page = guard + size, *hole = page + size;
    CHECK(guard != MAP_FAILED && mprotect(page, size, PROT_READ | PROT_WRITE) == 0 && munmap(hole, size) == 0);
    char *addresses[] = {NULL, (char *)4, (char *)-4, guard + 64, page, page + 1, page + 4, page + 8,
                         page + 32, hole - 4, hole - 2, hole, hole + 4, hole + 8, hole + 32};
    /* The neighbours of a word may be taken for a lock's address, or for its state. */
    uintptr_t fillings[] = {0, (uintptr_t)hole + 64, (uintptr_t)guard + 64, 0xbfffffffbfffffff, 8};
    for (size_t f = 0; f < COUNT(fillings); f++) {
        for (long i = 0; i < size / 8; i++) ((uintptr_t *)page)[i] = fillings[f];
        for (size_t a = 0; a < COUNT(addresses); a++) printf("futex %zu beside %zu\n", a, f), futex_calls(addresses[a]);
    }

    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
    for (size_t f = 0; f < COUNT(fillings); f++) {
        printf("sleeps at the edges of a page, beside %zu\n", f);
        for (long i = 0; i < size / 8; i++) ((uintptr_t *)page)[i] = fillings[f];
        uint32_t *words[] = {(uint32_t *)page, (uint32_t *)(page + 32), (uint32_t *)(hole - 4)};
        for (size_t w = 0; w < COUNT(words); w++) {
            for (uint32_t value = 1; value <= 2; value++) {
                *words[w] = value;
                Other *woken = start_blocked(value == 1 ? wait_as_a_parker : wait_as_a_rust_mutex, words[w]);
                Other *interrupted = start_blocked(woken->call, words[w]);
                CHECK(pthread_kill(interrupted->thread, SIGUSR1) == 0);
                join(interrupted);
                SHOW(syscall(SYS_futex, words[w], FUTEX_WAIT_PRIVATE, value, &(struct timespec){0, 1000}));
                *words[w] = 0;
                SHOW(syscall(SYS_futex, words[w], FUTEX_WAKE_PRIVATE, 1));
                join(woken);
            }
        }
    }

    /* A wake names an address that may have been freed, and the kernel does not read it. */
    for (uint32_t value = 1; value <= 2; value++) {
        printf("a word that goes away under its sleeper\n");
        uint32_t *word = (uint32_t *)(page + 64);
        CHECK(mprotect(page, size, PROT_READ | PROT_WRITE) == 0);
        *word = value;
        Other *other = start_blocked(value == 1 ? wait_as_a_parker : wait_as_a_rust_mutex, word);
        CHECK(mprotect(page, size, PROT_NONE) == 0);
        SHOW(syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1));
        join(other);
    }
}

static void other_system_calls(void) {
    printf("other system calls\n");
    long size = sysconf(_SC_PAGESIZE), file = syscall(SYS_memfd_create, "pages", 0);
    SHOW(syscall(SYS_pwrite64, file, "*", 1L, size));
    char *second = (char *)syscall(SYS_mmap, NULL, size, PROT_READ, MAP_SHARED, file, size);
    CHECK(second != MAP_FAILED && *second == '*');
    SHOW(syscall(SYS_mmap, NULL, size, PROT_READ, MAP_SHARED, file, 1L));
    SHOW(syscall(SYS_getpid) == getpid());
    SHOW(syscall(SYS_close, -1));
    SHOW(syscall(-1));
    SHOW(syscall(100000, 1, 2, 3, 4, 5, 6));
    SHOW(sched_yield());
}

int main(void) {
    /* A child must not inherit output. */
    setlinebuf(stdout);
    cancellation();
    for (size_t k = 0; k < COUNT(KINDS); k++) {
        mutexes(KINDS[k]), conditions(KINDS[k]);
        if (KINDS[k].robust) dead_owners(KINDS[k]);
    }
    rwlocks(PTHREAD_RWLOCK_PREFER_READER_NP, PTHREAD_PROCESS_PRIVATE);
    rwlocks(PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP, PTHREAD_PROCESS_PRIVATE);
    rwlocks(PTHREAD_RWLOCK_PREFER_READER_NP, PTHREAD_PROCESS_SHARED);
    old_conditions();
    fork_while_others_wait();
    between_processes();
    futexes();
    other_system_calls();
    return 0;
}
