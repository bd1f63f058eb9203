#include <string.h>
#include <unistd.h>

#include "../check.h"

/* Returns once a thread has put its id in `*id`, and has then fallen asleep. */
static inline void until_asleep(pid_t *id) {
    for (;; usleep(200)) {
        char path[64], line[512];
        pid_t thread = __atomic_load_n(id, __ATOMIC_ACQUIRE);
        if (!thread) continue;
        snprintf(path, sizeof path, "/proc/%d/stat", thread);
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
        if (strrchr(line, ')')[2] == 'S') return;
    }
}

static inline void announce(pid_t *id) { __atomic_store_n(id, gettid(), __ATOMIC_RELEASE); }
