#include "EEPROM.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gsmrig_host.h"

// Maps eeprom.bin in the scenario's directory, or in the working directory outside a scenario.
static uint8_t* map_memory() {
    const char* directory = getenv("GSMRIG_DIR");
    String path = String(directory ? directory : ".") + "/eeprom.bin";
    int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    off_t stored_size = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    void* memory = MAP_FAILED;
    if (stored_size >= 0 && ftruncate(descriptor, max(stored_size, off_t{EEPROMClass::SIZE})) == 0) {
        memory = mmap(nullptr, EEPROMClass::SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    if (memory == MAP_FAILED) gsmrig::exit_with_error("cannot map %s: %s", path.c_str(), strerror(errno));
    close(descriptor);
    uint8_t* bytes = static_cast<uint8_t*>(memory);
    for (off_t address = stored_size; address < EEPROMClass::SIZE; address++) bytes[address] = 0xff;
    return bytes;
}

uint8_t& EEPROMClass::operator[](unsigned int address) const {
    static uint8_t* const bytes = map_memory();
    return bytes[address % SIZE];
}
