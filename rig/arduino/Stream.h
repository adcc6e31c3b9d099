#pragma once

#include "Print.h"

enum LookaheadMode { SKIP_ALL, SKIP_NONE, SKIP_WHITESPACE };

class Stream : public Print {
public:
    virtual int available() = 0;
    virtual int read() = 0;
    virtual int peek() = 0;

    void setTimeout(unsigned long milliseconds) { _timeout = milliseconds; }
    unsigned long getTimeout() const { return _timeout; }

    bool find(char pattern) { return find(&pattern, 1); }
    bool find(const char* pattern) { return findUntil(pattern, ""); }
    bool find(const char* pattern, size_t length) { return findUntil(pattern, length, "", 0); }
    bool findUntil(const char* pattern, const char* terminator);
    bool findUntil(const char* pattern, size_t pattern_length, const char* terminator, size_t terminator_length);

    long parseInt(LookaheadMode mode = SKIP_ALL, char ignored = '\0') {
        return read_number(mode, ignored, false).toInt();
    }
    float parseFloat(LookaheadMode mode = SKIP_ALL, char ignored = '\0') {
        return read_number(mode, ignored, true).toFloat();
    }

    size_t readBytes(char* buffer, size_t length) { return read_until(NO_TERMINATOR, buffer, length); }
    size_t readBytes(uint8_t* buffer, size_t length) { return read_until(NO_TERMINATOR, buffer, length); }
    size_t readBytesUntil(char terminator, void* buffer, size_t length) {
        return read_until(static_cast<uint8_t>(terminator), buffer, length);
    }
    String readString() { return read_string_until(NO_TERMINATOR); }
    String readStringUntil(char terminator) { return read_string_until(static_cast<uint8_t>(terminator)); }

protected:
    // Both return -1 after the timeout.
    int timedRead();
    int timedPeek();

    // Derived classes of libraries use this name.
    unsigned long _timeout = 1000;

private:
    static constexpr int NO_TERMINATOR = -1;

    int retry_until_timeout(int (Stream::*get_byte)());
    size_t read_until(int terminator, void* buffer, size_t length);
    String read_string_until(int terminator);
    String read_number(LookaheadMode mode, char ignored, bool allows_fraction);
};
