// Makes one thread wait for each of C++'s locks. With an argument, two threads deadlock instead.
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "asleep.h"

using namespace std::chrono_literals;

#define NAMED extern "C" __attribute__((noipa))

static std::mutex plain, second;
static std::timed_mutex timed;
static std::shared_mutex shared;
static std::condition_variable condition;
static bool signalled;
static std::thread waiter;

// Follows each unlock, which would otherwise be a jump that leaves no frame of its caller's.
static void keep_frame() { asm volatile(""); }

static void keep_waiting(void (*wait)()) {
    static pid_t id;
    id = 0;
    waiter = std::thread([wait] { announce(&id), wait(); });
    until_asleep(&id);
    std::this_thread::sleep_for(50ms);
}

#define CONTENTION(name, hold, release, wait, finish)                                \
    NAMED void wait_for_##name() { wait, finish, keep_frame(); }                     \
    NAMED void hold_##name() { hold, keep_waiting(wait_for_##name), release, waiter.join(); }

CONTENTION(mutex, plain.lock(), plain.unlock(), plain.lock(), plain.unlock())
CONTENTION(timed, timed.lock(), timed.unlock(), CHECK(timed.try_lock_for(1h)), timed.unlock())
CONTENTION(written, shared.lock(), shared.unlock(), shared.lock_shared(), shared.unlock_shared())
CONTENTION(read, shared.lock_shared(), shared.unlock_shared(), shared.lock(), shared.unlock())

NAMED void await_condition() {
    std::unique_lock<std::mutex> guard(plain);
    while (!signalled) condition.wait(guard);
}

NAMED void signal_condition() {
    keep_waiting(await_condition);
    plain.lock(), signalled = true, plain.unlock();
    condition.notify_one();
    waiter.join();
}

// This hold ends inside libc.
NAMED void wait_for_lent() { plain.lock(), signalled = false, plain.unlock(), condition.notify_one(); }

NAMED void hold_lent() {
    std::unique_lock<std::mutex> guard(plain);
    keep_waiting(wait_for_lent);
    while (signalled) condition.wait(guard);
    waiter.join();
}

NAMED void contend() {
    hold_mutex(), hold_timed(), hold_written(), hold_read(), signal_condition(), hold_lent();
    keep_frame();
}

static void deadlock() {
    static pthread_barrier_t both;
    static pid_t ids[2];
    pthread_barrier_init(&both, nullptr, 2);
    auto cross = [](const char *name, std::mutex *own, std::mutex *other, pid_t *id) {
        pthread_setname_np(pthread_self(), name);
        own->lock(), pthread_barrier_wait(&both), announce(id), other->lock();
    };
    std::thread(cross, "eastbound", &plain, &second, &ids[0]).detach();
    std::thread(cross, "westbound", &second, &plain, &ids[1]).detach();
    until_asleep(&ids[0]), until_asleep(&ids[1]);
    CHECK(write(1, "ready\n", 6) == 6 && getchar() == EOF);
}

int main(int count, char **) { count > 1 ? deadlock() : contend(); }
