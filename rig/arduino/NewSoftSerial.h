// Libraries include this in place of SoftwareSerial.h if the ARDUINO macro is not defined yet.
#pragma once

#include "SoftwareSerial.h"

typedef SoftwareSerial NewSoftSerial;
