#pragma once

#include "Printable.h"
#include "WString.h"

#define BIN 2
#define OCT 8
#define DEC 10
#define HEX 16

class Print {
public:
    virtual size_t write(uint8_t value) = 0;
    virtual size_t write(const uint8_t* bytes, size_t length);
    size_t write(const char* bytes, size_t length) { return write(reinterpret_cast<const uint8_t*>(bytes), length); }
    size_t write(const char* text);
    virtual int availableForWrite() { return 0; }
    virtual void flush() {}
    int getWriteError() { return write_error_; }
    void clearWriteError() { write_error_ = 0; }

    size_t print(const char* text) { return write(text); }
    size_t print(const __FlashStringHelper* text) { return write(reinterpret_cast<const char*>(text)); }
    size_t print(const String& text) { return write(text.c_str(), text.length()); }
    size_t print(const Printable& value) { return value.printTo(*this); }
    size_t print(char character) { return write(static_cast<uint8_t>(character)); }
    size_t print(unsigned char value, int base = DEC) { return print(0ULL + value, base); }
    size_t print(int value, int base = DEC) { return print(0LL + value, base); }
    size_t print(unsigned int value, int base = DEC) { return print(0ULL + value, base); }
    size_t print(long value, int base = DEC) { return print(0LL + value, base); }
    size_t print(unsigned long value, int base = DEC) { return print(0ULL + value, base); }
    size_t print(long long value, int base = DEC);
    size_t print(unsigned long long value, int base = DEC);
    size_t print(double value, int decimal_count = 2) { return print(String(value, decimal_count)); }
    __attribute__((format(printf, 2, 3))) size_t printf(const char* format, ...);

    size_t println() { return write("\r\n"); }
    template <class Value, class... Format>
    size_t println(const Value& value, Format... format) {
        size_t length = print(value, format...);
        return length + println();
    }

protected:
    void setWriteError(int error = 1) { write_error_ = error; }

private:
    int write_error_ = 0;
};
