#include "Print.h"

#include "Arduino.h"

size_t Print::write(const uint8_t* bytes, size_t length) {
    size_t count = 0;
    while (count < length && write(bytes[count]) == 1) count++;
    return count;
}

size_t Print::write(const char* text) { return text ? write(text, strlen(text)) : 0; }

size_t Print::print(long long value, int base) {
    if (value >= 0) return print(static_cast<unsigned long long>(value), base);
    return base == DEC ? print(String(value)) : print(static_cast<uint32_t>(value), base);
}

// Base 0 writes the value as one byte.
size_t Print::print(unsigned long long value, int base) {
    if (base == 0) return write(static_cast<uint8_t>(value));
    String digits(value, base);
    digits.toUpperCase();
    return print(digits);
}

size_t Print::printf(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char* text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) return 0;
    size_t count = write(text, length);
    free(text);
    return count;
}
