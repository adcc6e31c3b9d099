// The name of this header on ESP boards.
#pragma once

#include "avr/pgmspace.h"
