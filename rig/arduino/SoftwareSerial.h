#pragma once

#include "Arduino.h"

// Every instance listens at all times.
class SoftwareSerial : public SerialPort {
public:
    constexpr SoftwareSerial(uint8_t receive_pin, uint8_t /* transmit_pin */, bool /* is_inverted */ = false)
        : SerialPort(FIRST_SOFTWARE_PORT + receive_pin) {}

    bool listen() { return false; }
    bool stopListening() { return false; }
    bool isListening() { return true; }
    bool overflow() { return false; }
};
