// Libraries include this in place of Arduino.h if the ARDUINO macro is not defined yet.
#pragma once

#include "Arduino.h"
