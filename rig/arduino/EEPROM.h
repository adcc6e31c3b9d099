// Non-volatile memory. It is erased at the start of a scenario, and survives resets and crashes within it.
#pragma once

#include "Arduino.h"

class EEPROMClass {
public:
    static constexpr uint16_t SIZE = 4096;

    // The address wraps at the end of the memory.
    uint8_t& operator[](unsigned int address) const;
    uint16_t length() const { return SIZE; }
    uint8_t read(int address) const { return (*this)[address]; }
    void write(int address, uint8_t value) const { (*this)[address] = value; }
    void update(int address, uint8_t value) const { write(address, value); }

    template <class Value>
    Value& get(int address, Value& value) const {
        uint8_t* bytes = reinterpret_cast<uint8_t*>(&value);
        for (size_t index = 0; index < sizeof value; index++) bytes[index] = read(address + index);
        return value;
    }
    template <class Value>
    const Value& put(int address, const Value& value) const {
        const uint8_t* bytes = reinterpret_cast<const uint8_t*>(&value);
        for (size_t index = 0; index < sizeof value; index++) write(address + index, bytes[index]);
        return value;
    }

    // ESP boards need these calls. Here every write is stored at once.
    bool begin(size_t size) const { return size <= SIZE; }
    bool commit() const { return true; }
    void end() const {}
};

constexpr EEPROMClass EEPROM;
