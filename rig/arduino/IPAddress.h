#pragma once

#include "Arduino.h"

class IPAddress : public Printable {
public:
    IPAddress() : IPAddress(0, 0, 0, 0) {}
    IPAddress(uint8_t first, uint8_t second, uint8_t third, uint8_t fourth) : octets_{first, second, third, fourth} {}
    IPAddress(uint32_t address) { memcpy(octets_, &address, sizeof octets_); }
    IPAddress(const uint8_t* octets) { memcpy(octets_, octets, sizeof octets_); }

    bool fromString(const String& text) {
        unsigned int values[4];
        char excess;
        if (sscanf(text.c_str(), "%3u.%3u.%3u.%3u%c", values, values + 1, values + 2, values + 3, &excess) != 4 ||
            (values[0] | values[1] | values[2] | values[3]) > UINT8_MAX) {
            return false;
        }
        *this = IPAddress(values[0], values[1], values[2], values[3]);
        return true;
    }
    String toString() const { return String(octets_[0]) + '.' + octets_[1] + '.' + octets_[2] + '.' + octets_[3]; }
    size_t printTo(Print& output) const override { return output.print(toString()); }

    operator uint32_t() const {
        uint32_t address;
        memcpy(&address, octets_, sizeof address);
        return address;
    }
    uint8_t operator[](int index) const { return octets_[index]; }
    uint8_t& operator[](int index) { return octets_[index]; }

private:
    uint8_t octets_[4];
};
