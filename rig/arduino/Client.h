// The interface that modem libraries implement for TCP. It is here so that they compile.
#pragma once

#include "IPAddress.h"

class Client : public Stream {
public:
    virtual int connect(IPAddress address, uint16_t port) = 0;
    virtual int connect(const char* host, uint16_t port) = 0;
    virtual uint8_t connected() = 0;
    virtual void stop() = 0;
    virtual operator bool() = 0;
    using Stream::read;
    virtual int read(uint8_t* buffer, size_t length) = 0;
};
