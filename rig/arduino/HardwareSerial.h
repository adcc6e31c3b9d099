#pragma once

#include "Stream.h"

// The frame format is accepted and has no effect.
#define SERIAL_8N1 0x06
#define SERIAL_8N2 0x0e
#define SERIAL_8E1 0x26
#define SERIAL_8O1 0x36

// A serial port that is connected to the modem or to standard I/O, as $GSMRIG_MODEM_SERIAL selects.
class SerialPort : public Stream {
public:
    // The number of a software port is this plus its receive pin.
    static constexpr int FIRST_SOFTWARE_PORT = 256;

    constexpr explicit SerialPort(int port_number) : port_number_(port_number) {}

    // Boards differ in the parameters after the baud rate.
    template <class... Options>
    void begin(unsigned long /* baud_rate */, Options...) {
        open_port();
    }
    void end() { flush(); }
    void updateBaudRate(unsigned long) {}
    size_t setRxBufferSize(size_t size) { return size; }
    operator bool() const { return true; }

    int available() override;
    int peek() override;
    int read() override;
    int availableForWrite() override { return 64; }
    void flush() override;

    using Print::write;
    size_t write(const uint8_t* bytes, size_t length) override;
    size_t write(uint8_t value) override { return write(&value, 1); }
    size_t write(int value) { return write(static_cast<uint8_t>(value)); }
    size_t write(unsigned int value) { return write(static_cast<uint8_t>(value)); }
    size_t write(long value) { return write(static_cast<uint8_t>(value)); }
    size_t write(unsigned long value) { return write(static_cast<uint8_t>(value)); }

private:
    void open_port();

    int port_number_;
};

class HardwareSerial : public SerialPort {
public:
    constexpr explicit HardwareSerial(int uart_number) : SerialPort(uart_number) {}
};

// The name of the class on SAMD boards.
typedef HardwareSerial Uart;

extern HardwareSerial Serial, Serial1, Serial2, Serial3;

#define SerialUSB Serial
#define SERIAL_PORT_MONITOR Serial
#define SERIAL_PORT_HARDWARE Serial1
