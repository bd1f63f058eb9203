/* A server loads its data and forks workers. They only read it, so it stays shared. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void *volatile request[10000];

static int private_kib(void) {
    int kib = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (char line[200]; fgets(line, sizeof line, file);) sscanf(line, "Private_Dirty: %d", &kib);
    fclose(file);
    return kib;
}

/* For several times the release delay. */
static void serve(void) {
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 10000; i++) request[i] = memset(malloc(200), 2, 200);
        for (int i = 0; i < 10000; i++) free(request[i]);
        usleep(100000);
    }
}

int main(void) {
    for (int i = 0; i < 150 * 4096; i++) request[0] = memset(malloc(256), 1, 256);
    int reading[2];
    CHECK(pipe(reading) == 0);
    for (int worker = 0; worker < 4; worker++) {
        if (fork() != 0) continue;
        serve();
        int kib = private_kib();
        printf("private: %d KiB\n", kib);
        /* None leaves before all have read, since what only the last one maps counts as its own. */
        char nothing;
        CHECK(close(reading[1]) == 0 && read(reading[0], &nothing, 1) == 0);
        CHECK(kib >= 0 && kib <= 8 << 10);
        return 0;
    }
    close(reading[1]);
    for (int status; wait(&status) > 0;) CHECK(status == 0);
}
