#include "WString.h"

#include "Arduino.h"

String::String(const char* text) {
    if (text && *text) concat(text, strlen(text));
}

// In another base than 10, a negative value is shown in two's complement with 32 bits.
String::String(long long value, unsigned char base) {
    unsigned long long bits = value;
    if (value >= 0) {
        *this = String(bits, base);
    } else if (base == 10) {
        *this = '-' + String(0 - bits);
    } else {
        *this = String(bits & UINT32_MAX, base);
    }
}

String::String(unsigned long long value, unsigned char base) {
    if (base < 2 || base > 36) base = 10;
    char digits[64];
    unsigned int start = sizeof digits;
    do {
        digits[--start] = "0123456789abcdefghijklmnopqrstuvwxyz"[value % base];
        value /= base;
    } while (value != 0);
    concat(digits + start, sizeof digits - start);
}

String::String(double value, unsigned char decimal_count) {
    // This holds the 309 digits of the largest double, and 255 decimals.
    char digits[576];
    *this = dtostrf(value, 0, decimal_count, digits);
}

String::~String() { free(buffer_); }

void String::swap_with(String& other) {
    char* buffer = buffer_;
    unsigned int length = length_;
    unsigned int capacity = capacity_;
    buffer_ = other.buffer_;
    length_ = other.length_;
    capacity_ = other.capacity_;
    other.buffer_ = buffer;
    other.length_ = length;
    other.capacity_ = capacity;
}

bool String::reserve(unsigned int capacity) {
    if (buffer_ && capacity <= capacity_) return true;
    char* buffer = static_cast<char*>(realloc(buffer_, capacity + size_t{1}));
    if (!buffer) return false;
    buffer_ = buffer;
    buffer_[length_] = '\0';
    capacity_ = capacity;
    return true;
}

bool String::concat(const char* bytes, unsigned int length) {
    if (!bytes) return false;
    if (length == 0) return true;
    if (length > capacity_ - length_) {
        // `bytes` may point into the current buffer, which therefore stays allocated until they are copied.
        String larger;
        if (!larger.reserve(2 * length_ + length)) return false;
        larger.concat(buffer_, length_);
        larger.concat(bytes, length);
        swap_with(larger);
        return true;
    }
    memcpy(buffer_ + length_, bytes, length);
    length_ += length;
    buffer_[length_] = '\0';
    return true;
}

int String::compareTo(const String& other) const { return strcmp(c_str(), other.c_str()); }

bool String::equalsIgnoreCase(const String& other) const {
    return length_ == other.length_ && strcasecmp(c_str(), other.c_str()) == 0;
}

bool String::startsWith(const String& prefix, unsigned int offset) const {
    return offset <= length_ && prefix.length_ <= length_ - offset &&
           memcmp(c_str() + offset, prefix.c_str(), prefix.length_) == 0;
}

// Response parsers call this for each byte, so it does not allocate.
bool String::endsWith(const char* suffix) const {
    size_t length = suffix ? strlen(suffix) : 0;
    return length == 0 || (length <= length_ && memcmp(buffer_ + length_ - length, suffix, length) == 0);
}

char& String::operator[](unsigned int index) {
    static char out_of_range;
    out_of_range = '\0';
    return index < length_ ? buffer_[index] : out_of_range;
}

void String::toCharArray(char* buffer, unsigned int size, unsigned int offset) const {
    if (buffer && size > 0) snprintf(buffer, size, "%s", c_str() + min(offset, length_));
}

int String::indexOf(const String& pattern, unsigned int offset) const {
    const char* match = offset < length_ ? strstr(buffer_ + offset, pattern.c_str()) : nullptr;
    return match ? match - buffer_ : -1;
}

int String::lastIndexOf(const String& pattern, unsigned int offset) const {
    if (pattern.isEmpty()) return -1;
    int index = min(offset, length_);
    while (index >= 0 && !startsWith(pattern, index)) index--;
    return index;
}

String String::substring(unsigned int start, unsigned int end) const {
    unsigned int first = min(min(start, end), length_);
    return String(c_str() + first, min(max(start, end), length_) - first);
}

void String::replace(const String& pattern, const String& replacement) {
    if (pattern.isEmpty()) return;
    String result;
    for (unsigned int index = 0; index < length_;) {
        if (startsWith(pattern, index)) {
            result += replacement;
            index += pattern.length_;
        } else {
            result += buffer_[index++];
        }
    }
    swap_with(result);
}

void String::remove(unsigned int start, unsigned int count) {
    if (start >= length_) return;
    count = min(count, length_ - start);
    length_ -= count;
    memmove(buffer_ + start, buffer_ + start + count, length_ - start + 1);
}

void String::toLowerCase() {
    for (char& character : *this) character = tolower(static_cast<unsigned char>(character));
}

void String::toUpperCase() {
    for (char& character : *this) character = toupper(static_cast<unsigned char>(character));
}

void String::trim() {
    const char* whitespace = " \t\n\v\f\r";
    while (length_ > 0 && buffer_[length_ - 1] != '\0' && strchr(whitespace, buffer_[length_ - 1])) remove(length_ - 1);
    remove(0, strspn(c_str(), whitespace));
}

long String::toInt() const { return atol(c_str()); }

double String::toDouble() const { return atof(c_str()); }
