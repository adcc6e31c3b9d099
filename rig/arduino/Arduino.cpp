// The entry point, and the arithmetic and formatting functions of Arduino.h.
#include "Arduino.h"

#include "gsmrig_host.h"

void serialEvent() __attribute__((weak));
void serialEvent1() __attribute__((weak));

// It is weak, so that a sketch may define its own.
__attribute__((weak)) int main() {
    gsmrig::read_clock();
    setup();
    for (;;) {
        loop();
        if (serialEvent && Serial.available()) serialEvent();
        if (serialEvent1 && Serial1.available()) serialEvent1();
        gsmrig::count_poll();
    }
}

long map(long value, long from_low, long from_high, long to_low, long to_high) {
    return from_low == from_high ? to_low : to_low + (value - from_low) * (to_high - to_low) / (from_high - from_low);
}

long random(long end) { return end == 0 ? 0 : random() % end; }
long random(long start, long end) { return start < end ? start + random(end - start) : start; }
void randomSeed(unsigned long seed) { srandom(seed); }

char* itoa(int value, char* buffer, int base) { return strcpy(buffer, String(value, base).c_str()); }
char* ltoa(long value, char* buffer, int base) { return strcpy(buffer, String(value, base).c_str()); }
char* utoa(unsigned int value, char* buffer, int base) { return strcpy(buffer, String(value, base).c_str()); }
char* ultoa(unsigned long value, char* buffer, int base) { return strcpy(buffer, String(value, base).c_str()); }

char* dtostrf(double value, signed char width, unsigned char precision, char* buffer) {
    sprintf(buffer, "%*.*f", width, precision, value);
    return buffer;
}
