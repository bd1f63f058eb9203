/* Leaks a little beside much churn, and then forks a child that leaks more. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

void *volatile last;

__attribute__((noinline)) static void leak_a_session(void) { last = malloc(16 << 10); }

__attribute__((noinline)) static void leak_in_the_child(void) { last = calloc(1, 64 << 10); }

__attribute__((noinline)) static void churn_a_buffer(void) {
    last = malloc(256 << 10);
    free(last);
}

int main(void) {
    for (int tick = 0; tick < 4096; tick++) {
        leak_a_session();
        churn_a_buffer();
    }
    if (fork() == 0) {
        for (int tick = 0; tick < 4096; tick++) leak_in_the_child();
        return 0;
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}
