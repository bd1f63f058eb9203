/* fork beside the calls that allocate under a lock which fork takes after its handlers.
 *
 * The program wraps malloc and realloc, so that it can hold a thread there until a fork is under way. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

void *__libc_malloc(size_t);
void *__libc_realloc(void *, size_t);

static __thread bool dawdling;
static _Atomic bool done;
static sem_t forking;
static timer_t timer;
static struct itimerspec moment;

/* A block this large needs a lock of the allocator's. */
static void dawdle(void) {
    if (!dawdling) return;
    usleep(3000);
    free(__libc_malloc(1 << 20));
}

void *malloc(size_t size) { return dawdle(), __libc_malloc(size); }
void *realloc(void *block, size_t size) { return dawdle(), __libc_realloc(block, size); }

/* More than glibc has room for at first. */
static void *register_handlers(void *unused) {
    dawdling = true;
    while (sem_wait(&forking) != 0) continue;
    for (int i = 0; i < 60; i++) CHECK(pthread_atfork(NULL, NULL, NULL) == 0);
    dawdling = false;
    done = true;
    return unused;
}

/* Each popen lists the streams of the earlier ones, under the lock. */
static void *open_pipes(void *unused) {
    FILE *pipes[10];
    dawdling = true;
    for (int i = 0; i < 10; i++) CHECK((pipes[i] = popen("echo x", "r")) != NULL);
    dawdling = false;
    for (int i = 0; i < 10; i++) CHECK(fgetc(pipes[i]) == 'x' && pclose(pipes[i]) == 0);
    done = true;
    return unused;
}

/* The first fork handler sets a timer, whose signal stops the fork for the registrations to begin. */
static void set_timer(void) {
    if (moment.it_value.tv_nsec) CHECK(timer_settime(timer, 0, &moment, NULL) == 0);
    moment.it_value.tv_nsec = 0;
}

static void give_way(int signal) {
    (void)signal;
    sem_post(&forking);
    usleep(1500);
}

static void fork_beside(void *(*work)(void *)) {
    pthread_t thread;
    alarm(30);
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    while (!done) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(pthread_atfork(NULL, NULL, NULL));
        CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    }
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(void) {
    CHECK(pthread_atfork(set_timer, NULL, NULL) == 0 && signal(SIGUSR1, give_way) != SIG_ERR);
    /* Some of these moments fall while the allocator is being locked. */
    for (int nanos = 1000; nanos < 1000000; nanos += nanos / 16) {
        int status;
        if (fork() == 0) {
            struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
            CHECK(sem_init(&forking, 0, 0) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
            moment.it_value.tv_nsec = nanos;
            fork_beside(register_handlers);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    fork_beside(open_pipes);
}
