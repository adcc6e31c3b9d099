// An I2C bus with no device on it.
#pragma once

#include "Arduino.h"

class TwoWire : public Stream {
public:
    static constexpr uint8_t ADDRESS_NOT_ACKNOWLEDGED = 2;

    template <class... Options>
    bool begin(Options...) {
        return true;
    }
    void end() {}
    void setClock(uint32_t) {}
    void beginTransmission(int /* address */) {}
    uint8_t endTransmission(bool /* sends_stop */ = true) { return ADDRESS_NOT_ACKNOWLEDGED; }
    uint8_t requestFrom(int /* address */, int /* length */, int /* sends_stop */ = true) { return 0; }

    using Print::write;
    size_t write(uint8_t) override { return 1; }
    size_t write(int) { return 1; }
    int available() override { return 0; }
    int read() override { return -1; }
    int peek() override { return -1; }
};

__attribute__((weak)) TwoWire Wire;
