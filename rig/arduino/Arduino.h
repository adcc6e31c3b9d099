// The Arduino API for a Linux program that gsmrig tests. README.md describes how to build and configure it.
#pragma once

#ifndef ARDUINO
#define ARDUINO 10819
#endif
#define ARDUINO_ARCH_GSMRIG

// glibc declares these names and avr-libc does not, so sketches use them for global variables.
#define index glibc_index
#define y0 glibc_y0
#define y1 glibc_y1
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#undef index
#undef y0
#undef y1

#include <type_traits>

#include "HardwareSerial.h"
#include "WString.h"
#include "avr/pgmspace.h"

typedef uint8_t byte;
typedef uint16_t word;
typedef bool boolean;

void setup();
void loop();

// Time

unsigned long millis();
unsigned long micros();
void delay(unsigned long milliseconds);
void delayMicroseconds(unsigned int microseconds);
void yield();

// Pins

#define LOW 0
#define HIGH 1
#define INPUT 0
#define OUTPUT 1
#define INPUT_PULLUP 2
#define INPUT_PULLDOWN 3
#define CHANGE 2
#define FALLING 3
#define RISING 4
#define LED_BUILTIN 13
#define digitalPinToInterrupt(pin) (pin)
#define IRAM_ATTR

constexpr uint8_t A0 = 14, A1 = 15, A2 = 16, A3 = 17, A4 = 18, A5 = 19, A6 = 20, A7 = 21;

void pinMode(uint8_t pin, uint8_t mode);
void digitalWrite(uint8_t pin, uint8_t level);
int digitalRead(uint8_t pin);
int analogRead(uint8_t pin);
void attachInterrupt(uint8_t pin, void (*handler)(), int mode);
void detachInterrupt(uint8_t pin);
void interrupts();
void noInterrupts();

// Nothing is connected to these outputs.
inline void analogWrite(uint8_t, int) {}
inline void tone(uint8_t, unsigned int, unsigned long = 0) {}
inline void noTone(uint8_t) {}

// Board reset: the program starts again, and the modem keeps its state.

[[noreturn]] void NVIC_SystemReset();

struct EspClass {
    [[noreturn]] void restart() const { NVIC_SystemReset(); }
};
constexpr EspClass ESP;

// Arithmetic

#define PI 3.14159265358979323846
#define HALF_PI (PI / 2)
#define TWO_PI (PI * 2)
#define DEG_TO_RAD (PI / 180)
#define RAD_TO_DEG (180 / PI)
#define radians(angle) (DEG_TO_RAD * (angle))
#define degrees(angle) (RAD_TO_DEG * (angle))
#define sq(value) ((value) * (value))
#define constrain(value, low, high) ((value) < (low) ? (low) : (value) > (high) ? (high) : (value))
#define bit(index) (1UL << (index))
#define bitRead(value, index) (((value) >> (index)) & 1)
#define bitSet(value, index) ((value) |= bit(index))
#define bitClear(value, index) ((value) &= ~bit(index))
#define bitWrite(value, index, is_set) ((is_set) ? bitSet(value, index) : bitClear(value, index))
#define lowByte(value) (static_cast<uint8_t>(value))
#define highByte(value) (static_cast<uint8_t>((value) >> 8))

// These are templates, since macros with these names would break the standard library's headers.
template <class Left, class Right>
constexpr typename std::common_type<Left, Right>::type min(Left left, Right right) {
    return right < left ? right : left;
}

template <class Left, class Right>
constexpr typename std::common_type<Left, Right>::type max(Left left, Right right) {
    return left < right ? right : left;
}

long map(long value, long from_low, long from_high, long to_low, long to_high);
long random(long end);
long random(long start, long end);
void randomSeed(unsigned long seed);

// Characters and number formatting

inline bool isAlpha(int character) { return isalpha(character); }
inline bool isAlphaNumeric(int character) { return isalnum(character); }
inline bool isAscii(int character) { return isascii(character); }
inline bool isControl(int character) { return iscntrl(character); }
inline bool isDigit(int character) { return isdigit(character); }
inline bool isGraph(int character) { return isgraph(character); }
inline bool isHexadecimalDigit(int character) { return isxdigit(character); }
inline bool isLowerCase(int character) { return islower(character); }
inline bool isPrintable(int character) { return isprint(character); }
inline bool isPunct(int character) { return ispunct(character); }
inline bool isSpace(int character) { return isspace(character); }
inline bool isUpperCase(int character) { return isupper(character); }
inline bool isWhitespace(int character) { return isblank(character); }
inline int toLowerCase(int character) { return tolower(character); }
inline int toUpperCase(int character) { return toupper(character); }

char* itoa(int value, char* buffer, int base);
char* ltoa(long value, char* buffer, int base);
char* utoa(unsigned int value, char* buffer, int base);
char* ultoa(unsigned long value, char* buffer, int base);
char* dtostrf(double value, signed char width, unsigned char precision, char* buffer);
