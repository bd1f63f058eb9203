/* A clock that takes a mutex, as libfaketime's may. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    int result = syscall(SYS_clock_gettime, clock, time);
    pthread_mutex_unlock(&mutex);
    return result;
}
