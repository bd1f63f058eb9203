// Holds a mutex while another thread waits, and has a spike of memory. It may then `fork`, or `stay`.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;
static _Atomic pid_t waiter_id;

static int waiter_sleeps(void) {
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", waiter_id);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    int sleeps = fgets(line, sizeof line, file) && strstr(line, ") S ");
    return fclose(file), sleeps;
}

__attribute__((noinline)) static void *wait_for_it(void *nothing) {
    waiter_id = gettid();
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return nothing;
}

__attribute__((noinline)) static void hold_it(void) {
    pthread_t waiter;
    pthread_mutex_lock(&lock);
    pthread_create(&waiter, NULL, wait_for_it, NULL);
    while (!waiter_sleeps()) usleep(1000);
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
