// Connects the serial ports to standard I/O and to the modem's terminal.
#include "HardwareSerial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "gsmrig_host.h"

// They are weak, because sketches for the ESP32 define their own.
__attribute__((weak)) HardwareSerial Serial(0), Serial1(1), Serial2(2), Serial3(3);

namespace gsmrig {
namespace {

constexpr size_t BUFFER_SIZE = 4096;
// A descriptor is read at most this often, unless a wait reports input.
constexpr Microseconds READ_INTERVAL = 500;
constexpr Microseconds REOPEN_INTERVAL = 100 * MILLISECOND;
constexpr int ALL_BUT_SERIAL = -1;

// The fields need no constructor, since the constructors of a sketch's global objects may use a port.
struct Channel {
    int input_descriptor;
    bool is_open;
    Microseconds next_read_time;
    uint8_t input[BUFFER_SIZE];
    size_t input_start;
    size_t input_end;
};

Channel console;
Channel modem;
// The input of a port to which nothing is connected.
Channel unconnected;
bool has_used_console_input;
bool has_used_modem;

// One buffer serves both channels, which keeps their output in order.
Channel* output_channel;
uint8_t output[BUFFER_SIZE];
size_t output_length;

int parse_modem_port_number() {
    const char* name = getenv("GSMRIG_MODEM_SERIAL");
    unsigned int number;
    char excess;
    if (!name) return ALL_BUT_SERIAL;
    if (strcmp(name, "Serial") == 0) return 0;
    if (sscanf(name, "Serial%1u%c", &number, &excess) == 1) return number;
    if (sscanf(name, "SoftwareSerial:%3u%c", &number, &excess) == 1) return SerialPort::FIRST_SOFTWARE_PORT + number;
    exit_with_error("GSMRIG_MODEM_SERIAL is \"%s\"; expected Serial, Serial1 to Serial9, or SoftwareSerial:RX_PIN",
                    name);
}

bool is_modem_port(int port_number) {
    static const int modem_port_number = parse_modem_port_number();
    return modem_port_number == ALL_BUT_SERIAL ? port_number != 0 : port_number == modem_port_number;
}

// The terminal disappears while the modem restarts. A UART does not, so only the first failure is an error.
void open_modem() {
    if (modem.is_open || (has_used_modem && read_clock() < modem.next_read_time)) return;
    const char* path = getenv("GSMRIG_PORT");
    if (!path)
        exit_with_error(
            "GSMRIG_PORT is not set: run this program with gsmrig, or set it to the port of `gsmrig serve`");
    modem.input_descriptor = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    modem.is_open = modem.input_descriptor >= 0;
    termios attributes;
    if (modem.is_open && tcgetattr(modem.input_descriptor, &attributes) == 0) {
        cfmakeraw(&attributes);
        tcsetattr(modem.input_descriptor, TCSANOW, &attributes);
    } else if (!has_used_modem) {
        exit_with_error("cannot open GSMRIG_PORT (%s) as a terminal: %s", path, strerror(errno));
    }
    modem.next_read_time = modem.is_open ? 0 : read_clock() + REOPEN_INTERVAL;
    has_used_modem = true;
}

void close_channel(Channel& channel) {
    if (&channel == &modem) close(channel.input_descriptor);
    channel.is_open = false;
}

// The descriptor must be readable, and the buffer must have free capacity.
void read_input(Channel& channel) {
    memmove(channel.input, channel.input + channel.input_start, channel.input_end - channel.input_start);
    channel.input_end -= channel.input_start;
    channel.input_start = 0;
    ssize_t length = read(channel.input_descriptor, channel.input + channel.input_end, BUFFER_SIZE - channel.input_end);
    if (length > 0) {
        channel.input_end += length;
        record_activity();
    } else if (length == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_channel(channel);
    }
}

// Returns the channel from which the port reads.
Channel& open_input(int port_number) {
    if (is_modem_port(port_number)) {
        open_modem();
        return modem;
    }
    if (port_number != 0) return unconnected;
    if (!has_used_console_input) console.is_open = has_used_console_input = true;
    return console;
}

// Returns the channel of the port, with the input that has arrived.
Channel& poll_input(int port_number) {
    Channel& channel = open_input(port_number);
    count_poll();
    if (channel.is_open && read_clock() >= channel.next_read_time) wait_for_input(0);
    return channel;
}

}  // namespace

void flush_output() {
    size_t written_length = 0;
    while (written_length < output_length && (output_channel == &console || modem.is_open)) {
        int descriptor = output_channel == &console ? STDOUT_FILENO : modem.input_descriptor;
        ssize_t length = write(descriptor, output + written_length, output_length - written_length);
        if (length >= 0) {
            written_length += length;
        } else if (errno == EAGAIN) {
            pollfd entry = {descriptor, POLLOUT, 0};
            poll(&entry, 1, -1);
        } else if (errno != EINTR) {
            if (output_channel == &modem) close_channel(modem);
            break;
        }
    }
    output_length = 0;
}

void wait_for_input(Microseconds timeout) {
    flush_output();
    Channel* channels[] = {&console, &modem};
    pollfd entries[2];
    for (int index = 0; index < 2; index++) {
        const Channel& channel = *channels[index];
        bool can_read = channel.is_open && channel.input_end - channel.input_start < BUFFER_SIZE;
        entries[index] = {can_read ? channel.input_descriptor : -1, POLLIN, 0};
    }
    timespec duration = convert_to_timespec(timeout);
    ppoll(entries, 2, &duration, nullptr);
    Microseconds next_read_time = read_clock() + READ_INTERVAL;
    for (int index = 0; index < 2; index++) {
        if (entries[index].revents != 0) read_input(*channels[index]);
        if (channels[index]->is_open) channels[index]->next_read_time = next_read_time;
    }
}

__attribute__((destructor)) static void flush_at_exit() { flush_output(); }

}  // namespace gsmrig

using namespace gsmrig;

void SerialPort::open_port() {
    if (is_modem_port(port_number_)) open_modem();
}

int SerialPort::available() {
    const Channel& channel = poll_input(port_number_);
    return channel.input_end - channel.input_start;
}

int SerialPort::peek() {
    const Channel& channel = poll_input(port_number_);
    return channel.input_start < channel.input_end ? channel.input[channel.input_start] : -1;
}

int SerialPort::read() {
    Channel& channel = open_input(port_number_);
    if (channel.input_start == channel.input_end) poll_input(port_number_);
    if (channel.input_start == channel.input_end) return -1;
    record_activity();
    return channel.input[channel.input_start++];
}

void SerialPort::flush() { flush_output(); }

size_t SerialPort::write(const uint8_t* bytes, size_t length) {
    if (length == 0) return 0;
    open_port();
    Channel* channel = is_modem_port(port_number_) ? &modem : &console;
    if (channel != output_channel) flush_output();
    output_channel = channel;
    for (size_t index = 0; index < length; index++) {
        if (output_length == BUFFER_SIZE) flush_output();
        output[output_length++] = bytes[index];
    }
    record_activity();
    // A line end or Ctrl-Z is written at once, in case the sketch halts or crashes next.
    if (bytes[length - 1] >= ' ') return length;
    flush_output();
    // No response can have arrived yet, and a poll that finds nothing costs a switch to gsmrig.
    if (channel->is_open) channel->next_read_time = read_clock() + READ_INTERVAL;
    return length;
}
