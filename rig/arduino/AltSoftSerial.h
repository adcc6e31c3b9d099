#pragma once

#include "SoftwareSerial.h"

// It has the fixed pins of the Uno.
class AltSoftSerial : public SoftwareSerial {
public:
    AltSoftSerial(uint8_t receive_pin = 8, uint8_t transmit_pin = 9) : SoftwareSerial(receive_pin, transmit_pin) {}
};
