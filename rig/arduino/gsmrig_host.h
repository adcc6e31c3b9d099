// The interface between the source files of this directory. Sketches do not include it.
#pragma once

#include <stdint.h>
#include <time.h>

namespace gsmrig {

typedef int64_t Microseconds;

constexpr Microseconds MILLISECOND = 1000;
constexpr Microseconds SECOND = 1000 * MILLISECOND;
constexpr Microseconds NEVER = INT64_MAX;

inline timespec convert_to_timespec(Microseconds duration) {
    return {static_cast<time_t>(duration / SECOND), static_cast<long>(duration % SECOND * 1000)};
}

// Returns the time since the first call.
Microseconds read_clock();

// Counts a call that a busy loop makes. After several with no activity between them, it blocks for a short time.
void count_poll();

// Declares that the sketch has transferred a byte or that a pin has changed, so that it is not idle.
void record_activity();

// Blocks until a serial port has input, or for `timeout`.
void wait_for_input(Microseconds timeout);

void flush_output();

// Applies the changes of $GSMRIG_INPUTS that are due, and returns the time of the next one.
Microseconds update_inputs(Microseconds now);

// Returns the integer in the environment variable `name`, or `default_value` if it is not set.
long read_integer_setting(const char* name, long default_value);

[[noreturn]] __attribute__((format(printf, 1, 2))) void exit_with_error(const char* format, ...);

}  // namespace gsmrig
