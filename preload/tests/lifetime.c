/* Allocation where it is delicate: in the loader, in dying threads, around fork, and at exit.
 * It is linked with module.c, and its arguments are further copies of that library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

int touch(void);

static atomic_bool stop;
static _Atomic(void *) passed_on;
static pthread_key_t key;

static void churn(void) {
    for (size_t size = 1; size < 300000; size += size / 2 + 1) {
        char *block = malloc(size);
        CHECK(block != NULL);
        block[size - 1] = 1;
        free(atomic_exchange(&passed_on, block));
    }
}

static void *churn_until_stopped(void *unused) {
    while (!stop) churn();
    return unused;
}

/* Sets the key again, so that it runs in every round of destructors, after the allocator's too. */
static void on_thread_exit(void *block) {
    churn();
    pthread_setspecific(key, block);
}

static void *only_set_the_key(void *unused) {
    pthread_setspecific(key, &key);
    return unused;
}

static void threads_allocate_first_while_dying(void) {
    CHECK(pthread_key_create(&key, on_thread_exit) == 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + 16384) == 0);
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &small, only_set_the_key, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
}

static int allocate_in_callback(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    free(strdup(info->dlpi_name));
    return 0;
}

/* Each library makes the loader grow every thread's table of thread-local blocks, with malloc. */
static void libraries_come_and_go(int count, char **paths) {
    void *handles[count];
    for (int i = 0; i < count; i++) {
        CHECK((handles[i] = dlopen(paths[i], RTLD_NOW)) != NULL);
        int (*touch_its_own)(void) = dlsym(handles[i], "touch");
        CHECK(touch_its_own() == 1);
    }
    dl_iterate_phdr(allocate_in_callback, NULL);
    void *frames[16];
    free(backtrace_symbols(frames, backtrace(frames, 16)));
    for (int i = 0; i < count; i++) CHECK(dlclose(handles[i]) == 0);
}

static void children_carry_on(void) {
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            churn();
            /* Writing the profiles at exit is slow, so most children skip it. */
            i < 2 ? exit(0) : _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void *allocate_holding_stdout(void *barrier) {
    flockfile(stdout);
    pthread_barrier_wait(barrier);
    usleep(400000);
    churn();
    funlockfile(stdout);
    return NULL;
}

static void *flush_every_stream(void *unused) {
    CHECK(fflush(NULL) == 0);
    return unused;
}

/* fork waits for the list of streams, whose holder waits for a stream, whose holder allocates, as
 * getline does. The sleeps bring that order about, and any other order passes too. */
static void fork_waits_for_streams(void) {
    pthread_barrier_t barrier;
    pthread_t holder, flusher;
    CHECK(pthread_barrier_init(&barrier, NULL, 2) == 0);
    CHECK(pthread_create(&holder, NULL, allocate_holding_stdout, &barrier) == 0);
    pthread_barrier_wait(&barrier);
    CHECK(pthread_create(&flusher, NULL, flush_every_stream, NULL) == 0);
    usleep(200000);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child != 0) CHECK(pthread_join(holder, NULL) == 0 && pthread_join(flusher, NULL) == 0);
    /* Neither side may be left with the list locked. */
    CHECK(pthread_create(&flusher, NULL, flush_every_stream, NULL) == 0);
    CHECK(pthread_join(flusher, NULL) == 0);
    if (child == 0) _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The C library takes a lock of its own to register each, and allocates after the first few. */
static void many_handlers_are_registered(void) {
    for (int i = 0; i < 100; i++) {
        CHECK(atexit(churn) == 0 && pthread_atfork(NULL, NULL, churn) == 0);
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 1 && touch() == 1);
    fork_waits_for_streams();
    many_handlers_are_registered();
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, churn_until_stopped, NULL) == 0);
    threads_allocate_first_while_dying();
    libraries_come_and_go(argc - 1, argv + 1);
    children_carry_on();
    stop = 1;
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    /* The process must end with its last thread, whatever threads the allocator has. */
    pthread_exit(NULL);
}
