// Time, the detection of busy loops, and board resets.
//
// Virtual time advances only while the program blocks, so a busy loop is turned into a series of short waits. Each is
// a fraction of the time for which the sketch has been idle, and ends as soon as input arrives.
#include "gsmrig_host.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "Arduino.h"
#include "avr/wdt.h"

namespace gsmrig {
namespace {

constexpr int POLLS_PER_WAIT = 12;
// A timeout of the sketch expires late by at most its length divided by this.
constexpr int IDLE_TIME_DIVISOR = 8;
constexpr int WATCHDOG_TIMEOUT_DIVISOR = 16;
constexpr long DEFAULT_MAX_STEP_MILLISECONDS = 200;

int poll_count;
// The start of the first wait since the last activity, or 0 before that wait.
Microseconds idle_since;
// How far the sketch's clock is behind the system's, because a delay has waited longer than it had to.
volatile Microseconds clock_lag;
// It is 0 while the watchdog is disabled.
volatile Microseconds watchdog_timeout;
volatile Microseconds watchdog_reset_time;

Microseconds get_step_length(Microseconds idle_time) {
    static const Microseconds max_step =
        read_integer_setting("GSMRIG_MAX_STEP_MS", DEFAULT_MAX_STEP_MILLISECONDS) * MILLISECOND;
    // The steps of one loop iteration must not add up to the watchdog's timeout.
    Microseconds limit = watchdog_timeout ? min(max_step, watchdog_timeout / WATCHDOG_TIMEOUT_DIVISOR) : max_step;
    return max(MILLISECOND, min(idle_time / IDLE_TIME_DIVISOR, limit));
}

// Returns the length of the next wait of an idle sketch.
Microseconds begin_step() {
    Microseconds now = read_clock();
    Microseconds next_input_time = update_inputs(now);
    if (idle_since == 0) idle_since = now;
    return min(get_step_length(now - idle_since), next_input_time - now);
}

void sleep_for(Microseconds duration) {
    flush_output();
    poll_count = 0;
    if (duration <= clock_lag) {
        clock_lag = clock_lag - duration;
        return;
    }
    Microseconds end_time = read_clock() + duration;
    clock_lag = 0;
    // A loop of short delays is a busy loop too. One wait covers many of them, which then need no system call.
    Microseconds step = begin_step();
    if (step > 2 * duration) wait_for_input(step);
    Microseconds now = read_clock();
    if (step > 2 * duration && now > end_time) {
        clock_lag = now - end_time;
        return;
    }
    for (; now < end_time; now = read_clock()) {
        timespec interval = convert_to_timespec(min(end_time, update_inputs(now)) - now);
        nanosleep(&interval, nullptr);
    }
    update_inputs(now);
}

void set_alarm(Microseconds delay) {
    itimerval timer = {{0, 0}, {static_cast<time_t>(delay / SECOND), static_cast<suseconds_t>(delay % SECOND)}};
    setitimer(ITIMER_REAL, &timer, nullptr);
}

// wdt_reset only stores the time, because a system call in every iteration of a loop would be slow.
void handle_watchdog_alarm(int) {
    int saved_errno = errno;
    Microseconds remaining_time = watchdog_reset_time + watchdog_timeout - read_clock();
    if (remaining_time <= 0) NVIC_SystemReset();
    set_alarm(remaining_time);
    errno = saved_errno;
}

}  // namespace

Microseconds read_clock() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    Microseconds now = time.tv_sec * SECOND + time.tv_nsec / 1000;
    static const Microseconds start_time = now;
    return now - start_time - clock_lag;
}

void count_poll() {
    if (++poll_count < POLLS_PER_WAIT) return;
    poll_count = 0;
    clock_lag = 0;
    wait_for_input(begin_step());
    update_inputs(read_clock());
}

void record_activity() {
    poll_count = 0;
    idle_since = 0;
    clock_lag = 0;
}

long read_integer_setting(const char* name, long default_value) {
    const char* text = getenv(name);
    if (!text) return default_value;
    char* end;
    long value = strtol(text, &end, 10);
    if (end == text || *end != '\0' || value < 1 || value > INT32_MAX) {
        exit_with_error("%s is \"%s\"; expected an integer from 1 to %d", name, text, INT32_MAX);
    }
    return value;
}

void exit_with_error(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("gsmrig-arduino: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

}  // namespace gsmrig

using namespace gsmrig;

// Both clocks wrap at 32 bits, as on a board.
unsigned long millis() {
    count_poll();
    return static_cast<uint32_t>(read_clock() / MILLISECOND);
}

unsigned long micros() {
    count_poll();
    return static_cast<uint32_t>(read_clock());
}

void delay(unsigned long milliseconds) {
    if (milliseconds == 0) return count_poll();
    sleep_for(static_cast<uint32_t>(milliseconds) * MILLISECOND);
}

void delayMicroseconds(unsigned int microseconds) { sleep_for(microseconds); }

__attribute__((weak)) void yield() { count_poll(); }

void NVIC_SystemReset() {
    flush_output();
    wdt_disable();
    execl("/proc/self/exe", program_invocation_name, nullptr);
    exit_with_error("cannot restart the program: %s", strerror(errno));
}

void wdt_enable(int timeout_code) {
    watchdog_timeout = (16 * MILLISECOND) << constrain(timeout_code, int{WDTO_15MS}, int{WDTO_8S});
    wdt_reset();
    struct sigaction action = {};
    action.sa_handler = handle_watchdog_alarm;
    // The restarted program would inherit a blocked signal.
    action.sa_flags = SA_NODEFER;
    sigaction(SIGALRM, &action, nullptr);
    set_alarm(watchdog_timeout);
}

void wdt_disable() {
    set_alarm(0);
    watchdog_timeout = 0;
}

void wdt_reset() {
    watchdog_reset_time = read_clock();
    count_poll();
}
