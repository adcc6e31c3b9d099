// The interface that modem libraries implement for a TCP server. It is here so that they compile.
#pragma once

#include "Arduino.h"

class Server : public Print {
public:
    virtual void begin() = 0;
};
