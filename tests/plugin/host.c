/* host LIBRARY heap|locks: closes a plugin that contains spanlock, and then makes everything happen
 * that would run its code: its background thread works, its users exit, the process forks and exits. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../preload/tests/check.h"

enum { USERS = 4, ROUNDS = 3 };

static pthread_barrier_t step;
static unsigned (*take_a_turn)(void);
static void (*burst)(void);

static long status_field(const char *name) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    CHECK(status);
    do CHECK(fgets(line, sizeof line, status));
    while (strncmp(line, name, strlen(name)) != 0);
    fclose(status);
    return atol(line + strlen(name));
}

static void *use_and_outlive(void *unused) {
    pthread_barrier_wait(&step);
    if (burst) burst();
    else for (int i = 0; i < ROUNDS; i++) take_a_turn();
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    int uses_heap = strcmp(argv[2], "heap") == 0;
    alarm(300);

    void *plugin = dlopen(argv[1], RTLD_NOW);
    CHECK(plugin);
    CHECK(take_a_turn = dlsym(plugin, "take_a_turn"));
    if (uses_heap) CHECK(burst = dlsym(plugin, "burst"));

    pthread_t users[USERS];
    CHECK(pthread_barrier_init(&step, NULL, USERS + 1) == 0);
    for (int i = 0; i < USERS; i++) CHECK(pthread_create(&users[i], NULL, use_and_outlive, NULL) == 0);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    if (uses_heap) CHECK(status_field("Threads:") == 1 + USERS + 1);

    CHECK(dlclose(plugin) == 0);
    /* Only the background thread can release the bursts now. */
    while (status_field("RssAnon:") >= 32 << 10) usleep(50000);
    pthread_barrier_wait(&step);
    for (int i = 0; i < USERS; i++) CHECK(pthread_join(users[i], NULL) == 0);

    /* glibc keeps any library while a thread has one of its destructors to run, until a later dlclose. */
    CHECK((plugin = dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) && dlclose(plugin) == 0);

    int status;
    pid_t child = fork();
    if (child == 0) exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);

    /* The library has stayed, and its state with it. */
    CHECK(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    CHECK(take_a_turn() == (uses_heap ? 1 : USERS * ROUNDS + 1));
    return 0;
}
