#pragma once

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

class __FlashStringHelper;
#define FPSTR(text) (reinterpret_cast<const __FlashStringHelper*>(text))
#define F(text) FPSTR(text)

// It does not wrap std::string, whose header declares names such as `time` that sketches use for variables.
class String {
    template <class Value>
    using IfNumber = typename std::enable_if<std::is_arithmetic<Value>::value || std::is_enum<Value>::value>::type;

public:
    String(const char* text = "");
    String(const char* bytes, unsigned int length) { concat(bytes, length); }
    String(const __FlashStringHelper* text) : String(reinterpret_cast<const char*>(text)) {}
    String(const String& other) : String(other.c_str(), other.length_) {}
    String(String&& other) noexcept { swap_with(other); }
    explicit String(char character) : String(&character, 1) {}
    explicit String(unsigned char value, unsigned char base = 10) : String(0ULL + value, base) {}
    explicit String(int value, unsigned char base = 10) : String(0LL + value, base) {}
    explicit String(unsigned int value, unsigned char base = 10) : String(0ULL + value, base) {}
    explicit String(long value, unsigned char base = 10) : String(0LL + value, base) {}
    explicit String(unsigned long value, unsigned char base = 10) : String(0ULL + value, base) {}
    explicit String(long long value, unsigned char base = 10);
    explicit String(unsigned long long value, unsigned char base = 10);
    explicit String(double value, unsigned char decimal_count = 2);
    ~String();

    String& operator=(String other) {
        swap_with(other);
        return *this;
    }
    template <class Value, class = IfNumber<Value>>
    String& operator=(Value value) {
        return *this = String(value);
    }

    bool reserve(unsigned int capacity);
    unsigned int length() const { return length_; }
    bool isEmpty() const { return length_ == 0; }
    void clear() { remove(0); }
    const char* c_str() const { return buffer_ ? buffer_ : ""; }
    char* begin() { return buffer_; }
    char* end() { return buffer_ + length_; }
    const char* begin() const { return c_str(); }
    const char* end() const { return c_str() + length_; }

    // A string is true unless its allocation has failed, even if it is empty. This type converts to bool but not to
    // int.
    typedef unsigned int String::* SafeBool;
    operator SafeBool() const { return &String::length_; }

    bool concat(const char* bytes, unsigned int length);
    bool concat(const String& other) { return concat(other.c_str(), other.length_); }
    bool concat(char character) { return concat(&character, 1); }
    template <class Value, class = IfNumber<Value>>
    bool concat(Value value) {
        return concat(String(value));
    }
    template <class Value>
    String& operator+=(const Value& value) {
        concat(value);
        return *this;
    }
    friend String operator+(String left, const String& right) { return static_cast<String&&>(left += right); }
    template <class Value, class = IfNumber<Value>>
    friend String operator+(String left, Value right) {
        return static_cast<String&&>(left += right);
    }
    template <class Value, class = IfNumber<Value>>
    friend String operator+(Value left, const String& right) {
        return String(left) + right;
    }

    int compareTo(const String& other) const;
    bool equals(const String& other) const { return length_ == other.length_ && startsWith(other); }
    bool equalsIgnoreCase(const String& other) const;
    bool startsWith(const String& prefix, unsigned int offset = 0) const;
    bool endsWith(const String& suffix) const { return startsWith(suffix, length_ - suffix.length_); }
    bool endsWith(const char* suffix) const;
    friend bool operator==(const String& left, const String& right) { return left.equals(right); }
    friend bool operator!=(const String& left, const String& right) { return !left.equals(right); }
    bool operator==(const char* other) const { return equals(other); }
    bool operator!=(const char* other) const { return !equals(other); }
    friend bool operator<(const String& left, const String& right) { return left.compareTo(right) < 0; }
    friend bool operator>(const String& left, const String& right) { return left.compareTo(right) > 0; }
    friend bool operator<=(const String& left, const String& right) { return left.compareTo(right) <= 0; }
    friend bool operator>=(const String& left, const String& right) { return left.compareTo(right) >= 0; }

    char charAt(unsigned int index) const { return index < length_ ? buffer_[index] : '\0'; }
    void setCharAt(unsigned int index, char character) { (*this)[index] = character; }
    char operator[](unsigned int index) const { return charAt(index); }
    char& operator[](unsigned int index);
    void toCharArray(char* buffer, unsigned int size, unsigned int offset = 0) const;
    void getBytes(unsigned char* buffer, unsigned int size, unsigned int offset = 0) const {
        toCharArray(reinterpret_cast<char*>(buffer), size, offset);
    }

    int indexOf(char character, unsigned int offset = 0) const { return indexOf(String(character), offset); }
    int indexOf(const String& pattern, unsigned int offset = 0) const;
    int lastIndexOf(char character) const { return lastIndexOf(String(character)); }
    int lastIndexOf(char character, unsigned int offset) const {
        return offset < length_ ? lastIndexOf(String(character), offset) : -1;
    }
    int lastIndexOf(const String& pattern, unsigned int offset = UINT32_MAX) const;
    String substring(unsigned int start) const { return start < length_ ? substring(start, length_) : String(); }
    String substring(unsigned int start, unsigned int end) const;

    void replace(char pattern, char replacement) { replace(String(pattern), String(replacement)); }
    void replace(const String& pattern, const String& replacement);
    void remove(unsigned int start, unsigned int count = UINT32_MAX);
    void toLowerCase();
    void toUpperCase();
    void trim();

    long toInt() const;
    double toDouble() const;
    float toFloat() const { return static_cast<float>(toDouble()); }

private:
    void swap_with(String& other);

    char* buffer_ = nullptr;
    unsigned int length_ = 0;
    unsigned int capacity_ = 0;
};

// The type of a concatenation on a board.
class StringSumHelper : public String {
public:
    using String::String;
};
