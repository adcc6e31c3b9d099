// Pins: inputs that follow $GSMRIG_INPUTS, interrupts, and outputs that drive the modem's reset and power key.
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "Arduino.h"
#include "gsmrig_host.h"

namespace gsmrig {
namespace {

constexpr int PIN_COUNT = 256;
constexpr int MAX_ANALOG_VALUE = 1023;
constexpr int MAX_INPUT_CHANGES = 256;
constexpr Microseconds MIN_POWER_KEY_PULSE = 500 * MILLISECOND;

struct Pin {
    uint8_t mode;
    // For an input, HIGH enables the pull-up resistor.
    uint8_t written_level;
    bool has_input_value;
    int input_value;
    void (*interrupt_handler)();
    int interrupt_mode;
    bool has_pending_interrupt;
};

struct InputChange {
    unsigned int pin;
    unsigned int value;
    Microseconds time;
};

// An output that is wired to an input of the modem.
struct ControlPin {
    // It is -1 if no pin is wired.
    int pin = -1;
    uint8_t active_level = LOW;
    bool is_asserted = false;
    Microseconds assertion_time = 0;

    // The variable holds a pin number, optionally followed by `:low` or `:high`.
    explicit ControlPin(const char* variable_name) {
        const char* text = getenv(variable_name);
        if (!text) return;
        char* suffix;
        long number = strtol(text, &suffix, 10);
        active_level = strcmp(suffix, ":high") == 0;
        bool has_valid_suffix = active_level == HIGH || *suffix == '\0' || strcmp(suffix, ":low") == 0;
        if (suffix == text || number < 0 || number >= PIN_COUNT || !has_valid_suffix) {
            exit_with_error("%s is \"%s\"; expected a pin number, as in 4 or 4:high", variable_name, text);
        }
        pin = number;
    }

    // Returns the length of the pulse that `level` ends, or -1 if it ends none.
    Microseconds update_level(int written_pin, uint8_t level) {
        if (written_pin != pin || (level == active_level) == is_asserted) return -1;
        record_activity();
        is_asserted = !is_asserted;
        if (!is_asserted) return read_clock() - assertion_time;
        assertion_time = read_clock();
        return -1;
    }
};

Pin pins[PIN_COUNT];
bool are_interrupts_disabled;
bool has_pending_interrupts;

// Sends one JSON line to the control socket of the simulated modem, and waits for the response line.
void send_control_request(const char* request) {
    flush_output();
    const char* path = getenv("GSMRIG_CONTROL");
    if (!path) exit_with_error("a pin is wired to the modem, but GSMRIG_CONTROL is not set");
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        send(descriptor, request, strlen(request), MSG_NOSIGNAL) < 0) {
        exit_with_error("cannot write to GSMRIG_CONTROL (%s): %s", path, strerror(errno));
    }
    char response[256];
    ssize_t length;
    do {
        length = recv(descriptor, response, sizeof response, 0);
    } while (length > 0 ? response[length - 1] != '\n' : length < 0 && errno == EINTR);
    close(descriptor);
}

void drive_control_pins(int pin, uint8_t level) {
    static ControlPin reset_pin("GSMRIG_RESET_PIN");
    static ControlPin power_key_pin("GSMRIG_POWER_KEY_PIN");
    if (reset_pin.update_level(pin, level) >= 0) send_control_request("{\"command\":\"reset\"}\n");
    if (power_key_pin.update_level(pin, level) >= MIN_POWER_KEY_PULSE) {
        send_control_request("{\"command\":\"power\",\"state\":\"toggle\"}\n");
    }
}

int get_level(const Pin& pin) {
    return pin.has_input_value && pin.mode != OUTPUT ? pin.input_value != 0 : pin.written_level;
}

void run_pending_interrupts() {
    while (has_pending_interrupts && !are_interrupts_disabled) {
        has_pending_interrupts = false;
        are_interrupts_disabled = true;
        for (Pin& pin : pins) {
            bool is_due = pin.has_pending_interrupt && pin.interrupt_handler;
            pin.has_pending_interrupt = false;
            if (is_due) pin.interrupt_handler();
        }
        are_interrupts_disabled = false;
    }
}

void set_input_value(Pin& pin, int value) {
    int previous_level = get_level(pin);
    pin.has_input_value = true;
    pin.input_value = value;
    record_activity();
    int level = get_level(pin);
    bool is_selected_edge = pin.interrupt_mode == CHANGE || (pin.interrupt_mode == RISING) == (level == HIGH);
    if (pin.interrupt_handler && level != previous_level && is_selected_edge) {
        pin.has_pending_interrupt = has_pending_interrupts = true;
    }
}

struct InputSchedule {
    InputChange changes[MAX_INPUT_CHANGES];
    int change_count = 0;
    int next_index = 0;
    // It is 0 if the changes do not repeat.
    Microseconds period = read_integer_setting("GSMRIG_INPUT_PERIOD_MS", 0) * MILLISECOND;
    Microseconds period_start = 0;

    InputSchedule() {
        const char* text = getenv("GSMRIG_INPUTS");
        while (text && *(text += strspn(text, " ,\t\r\n")) != '\0') text += parse_change(text);
    }

    // Appends the change at the start of `text`, and returns its length.
    int parse_change(const char* text) {
        int prefix_length = *text == 'A';
        InputChange change = {};
        unsigned int milliseconds = 0;
        int length = 0;
        sscanf(text + prefix_length, "%3u=%5u@%9u%n", &change.pin, &change.value, &milliseconds, &length);
        change.pin += prefix_length * A0;
        change.time = milliseconds * MILLISECOND;
        if (length == 0 || change.pin >= PIN_COUNT) {
            exit_with_error("GSMRIG_INPUTS: expected PIN=VALUE@MILLISECONDS, as in 2=1@5000, at \"%.24s\"", text);
        }
        if ((change_count > 0 && change.time < changes[change_count - 1].time) || (period && change.time >= period)) {
            exit_with_error("GSMRIG_INPUTS: times must ascend and be below GSMRIG_INPUT_PERIOD_MS, at \"%.24s\"", text);
        }
        if (change_count == MAX_INPUT_CHANGES) exit_with_error("GSMRIG_INPUTS has over %d changes", MAX_INPUT_CHANGES);
        changes[change_count++] = change;
        return prefix_length + length;
    }

    Microseconds get_next_time() const {
        return next_index < change_count ? period_start + changes[next_index].time : NEVER;
    }
};

}  // namespace

Microseconds update_inputs(Microseconds now) {
    static InputSchedule schedule;
    while (schedule.get_next_time() <= now) {
        const InputChange& change = schedule.changes[schedule.next_index++];
        if (schedule.period && schedule.next_index == schedule.change_count) {
            schedule.next_index = 0;
            schedule.period_start += schedule.period;
        }
        set_input_value(pins[change.pin], change.value);
        run_pending_interrupts();
    }
    return schedule.get_next_time();
}

}  // namespace gsmrig

using namespace gsmrig;

void pinMode(uint8_t pin, uint8_t mode) {
    // The modem's own pull-up resistor releases a line that is no longer driven.
    if (pins[pin].mode == OUTPUT && mode != OUTPUT) drive_control_pins(pin, mode != INPUT_PULLDOWN);
    pins[pin].mode = mode;
    if (mode != OUTPUT) pins[pin].written_level = mode == INPUT_PULLUP;
}

void digitalWrite(uint8_t pin, uint8_t level) {
    pins[pin].written_level = level != LOW;
    drive_control_pins(pin, pins[pin].written_level);
}

int digitalRead(uint8_t pin) {
    count_poll();
    update_inputs(read_clock());
    return get_level(pins[pin]);
}

// A number below A0 is that of an analogue channel, as on the Uno.
int analogRead(uint8_t pin) {
    uint8_t pin_number = pin < A0 ? A0 + pin : pin;
    int level = digitalRead(pin_number);
    return pins[pin_number].has_input_value ? pins[pin_number].input_value : level * MAX_ANALOG_VALUE;
}

void attachInterrupt(uint8_t pin, void (*handler)(), int mode) {
    pins[pin].interrupt_handler = handler;
    pins[pin].interrupt_mode = mode;
}

void detachInterrupt(uint8_t pin) { pins[pin].interrupt_handler = nullptr; }

void interrupts() {
    are_interrupts_disabled = false;
    run_pending_interrupts();
}

void noInterrupts() { are_interrupts_disabled = true; }
