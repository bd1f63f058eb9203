/* served HABIT: a program with a habit that is hard on a server inside it. serving.py drives it.
 * It says "ready", and goes on to its end when its input does. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

void *volatile last;

__attribute__((noinline)) static void leak_while_served(void) { last = malloc(1 << 20); }

static void be_ready(void) {
    char byte;
    CHECK(write(1, "ready\n", 6) == 6);
    while (read(0, &byte, 1) > 0) continue;
}

/* Puts a pipe that holds one byte at each low number, and finds them all untouched. */
static void reuse_descriptors(void) {
    enum { PIPES = 16 };
    int pipes[PIPES][2];
    for (int number = 3; number < 256; number++) close(number);
    for (int i = 0; i < PIPES; i++) CHECK(pipe2(pipes[i], O_NONBLOCK) == 0 && write(pipes[i][1], "x", 1) == 1);
    pid_t child = fork();
    if (child != 0) be_ready();
    for (int i = 0; i < PIPES; i++) CHECK(fcntl(pipes[i][0], F_GETFD) == 0 && fcntl(pipes[i][1], F_GETFD) == 0);
    if (child == 0) exit(0);
    int status;
    CHECK(wait(&status) == child && status == 0);
    for (int i = 0; i < PIPES; i++) {
        char bytes[16];
        CHECK(read(pipes[i][0], bytes, sizeof bytes) == 1);
    }
    clock_t before = clock();
    usleep(300000);
    CHECK(clock() - before < CLOCKS_PER_SEC / 20);
}

static void say_goodbye(void) { printf("goodbye\n"); }

/* Each starts the next as it ends, so that a list of the threads often has none of them. */
static void *relay(void *left) {
    pthread_t next;
    pthread_detach(pthread_self());
    if (left) CHECK(pthread_create(&next, NULL, relay, (void *)((uintptr_t)left - 1)) == 0);
    else printf("last thread\n");
    return NULL;
}

static void *outlive(void *main_thread) {
    CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
    be_ready();
    return relay((void *)5000);
}

static void leave_main_thread(void) {
    pthread_t thread;
    atexit(say_goodbye);
    CHECK(pthread_create(&thread, NULL, outlive, (void *)pthread_self()) == 0);
    pthread_exit(NULL);
}

static void refuse(unsigned call) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* As a daemon does that has read its data as root. */
static void change_ids_with_a_large_heap(void) {
    struct { uint32_t version; int process; } header = {0x20080522, 0};
    struct { uint32_t effective, permitted, inheritable; } sets[2];
    for (int i = 0; i < 100000; i++) memset(last = malloc(1000), 1, 1000);
    CHECK(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 && setresuid(65534, 65534, 65534) == 0);
    CHECK(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective = sets[0].permitted;
    CHECK(syscall(SYS_capset, &header, sets) == 0 && setresgid(65534, 65534, 65534) == 0);
    be_ready();
}

__attribute__((noipa)) static void go_right(unsigned path, int depth);

__attribute__((noipa)) static void go_left(unsigned path, int depth) {
    if (depth == 0) free(last = malloc(64));
    else (path & 1 ? go_right : go_left)(path >> 1, depth - 1);
    last = NULL;
}

static void go_right(unsigned path, int depth) {
    if (depth == 0) free(last = malloc(64));
    else (path & 1 ? go_right : go_left)(path >> 1, depth - 1);
    last = (void *)&last;
}

int main(int count, char **arguments, char **environment) {
    CHECK(count > 1);
    const char *habit = arguments[1];
    for (int i = 0; i < 16; i++) leak_while_served();
    if (!strcmp(habit, "reuses-descriptors")) {
        reuse_descriptors();
    } else if (!strcmp(habit, "leaves-main")) {
        leave_main_thread();
    } else if (!strcmp(habit, "child-leaves-main")) {
        if (fork() == 0) leave_main_thread();
        int status;
        CHECK(wait(&status) > 0 && status == 0);
    } else if (!strcmp(habit, "changes-ids")) {
        change_ids_with_a_large_heap();
    } else if (!strcmp(habit, "has-many-stacks")) {
        for (unsigned n = 0; n < 100000; n++) go_left(n * 2654435761u, 17);
        be_ready();
    } else if (!strcmp(habit, "daemonises")) {
        CHECK(daemon(1, 1) == 0);
        be_ready();
        say_goodbye();
    } else if (!strcmp(habit, "closes-output")) {
        char byte;
        CHECK(write(1, "ready\n", 6) == 6 && close(1) == 0 && close(2) == 0 && read(0, &byte, 1) == 0);
    } else if (!strcmp(habit, "starts")) {
        /* With the environment that the kernel left on the stack, as Go does. */
        environment = arguments + count + 1;
        if (fork() == 0) execve(arguments[2], arguments + 2, environment), abort();
        CHECK(wait(NULL) > 0);
    } else if (!strcmp(habit, "without-close_range") || !strcmp(habit, "without-unshare")) {
        refuse(strstr(habit, "unshare") ? SYS_unshare : SYS_close_range);
        execvp(arguments[2], arguments + 2), abort();
    } else {
        be_ready();
    }
    return 0;
}
