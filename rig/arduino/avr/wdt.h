// The AVR watchdog timer, which resets the board when it expires.
#pragma once

enum { WDTO_15MS, WDTO_30MS, WDTO_60MS, WDTO_120MS, WDTO_250MS, WDTO_500MS, WDTO_1S, WDTO_2S, WDTO_4S, WDTO_8S };

void wdt_enable(int timeout_code);
void wdt_disable();
void wdt_reset();
