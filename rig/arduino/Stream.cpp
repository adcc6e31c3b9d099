#include "Stream.h"

#include "Arduino.h"

int Stream::retry_until_timeout(int (Stream::*get_byte)()) {
    uint32_t start_time = millis();
    int value;
    do {
        value = (this->*get_byte)();
    } while (value < 0 && static_cast<uint32_t>(millis() - start_time) < _timeout);
    return value;
}

int Stream::timedRead() { return retry_until_timeout(&Stream::read); }

int Stream::timedPeek() { return retry_until_timeout(&Stream::peek); }

bool Stream::findUntil(const char* pattern, const char* terminator) {
    return findUntil(pattern, strlen(pattern), terminator, terminator ? strlen(terminator) : 0);
}

bool Stream::findUntil(const char* pattern, size_t pattern_length, const char* terminator, size_t terminator_length) {
    const String expected(pattern, pattern_length);
    const String end_marker(terminator, terminator_length);
    String window;
    while (!window.endsWith(expected)) {
        if (!end_marker.isEmpty() && window.endsWith(end_marker)) return false;
        int value = timedRead();
        if (value < 0) return false;
        if (window.length() > max(pattern_length, terminator_length)) window.remove(0, 1);
        window += static_cast<char>(value);
    }
    return true;
}

size_t Stream::read_until(int terminator, void* buffer, size_t length) {
    size_t count = 0;
    while (count < length) {
        int value = timedRead();
        if (value < 0 || value == terminator) break;
        static_cast<uint8_t*>(buffer)[count++] = value;
    }
    return count;
}

String Stream::read_string_until(int terminator) {
    String text;
    for (int value = timedRead(); value >= 0 && value != terminator; value = timedRead()) {
        text += static_cast<char>(value);
    }
    return text;
}

// Returns the characters of the next number, and leaves the character after it unread.
String Stream::read_number(LookaheadMode mode, char ignored, bool allows_fraction) {
    String digits;
    for (int value = timedPeek(); value >= 0; value = timedPeek()) {
        bool is_point = value == '.' && allows_fraction && digits.indexOf('.') < 0;
        if (isdigit(value) || is_point || (value == '-' && digits.isEmpty())) {
            digits += static_cast<char>(value);
        } else if (digits.isEmpty()) {
            if (mode == SKIP_NONE || (mode == SKIP_WHITESPACE && !isspace(value))) break;
        } else if (ignored == '\0' || value != ignored) {
            break;
        }
        read();
    }
    return digits;
}
