// Holds a mutex while another thread waits, and has a spike of memory. It may then `fork`, or `stay`.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

__attribute__((noinline)) static void *wait_for_it(void *nothing) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return nothing;
}

__attribute__((noinline)) static void hold_it(void) {
    pthread_t waiter;
    pthread_mutex_lock(&lock);
    pthread_create(&waiter, NULL, wait_for_it, NULL);
    usleep(500000);
    pthread_mutex_unlock(&lock);
    pthread_join(waiter, NULL);
}

__attribute__((noinline)) static void spike(void) {
    kept = malloc(64 << 20);
    free(kept);
}

int main(int count, char **arguments) {
    hold_it();
    spike();
    puts("done");
    fflush(stdout);
    if (count > 1 && arguments[1][0] == 'f') {
        if (fork() == 0) spike();
        return wait(NULL), 0;
    }
    while (count > 1) pause();
}
