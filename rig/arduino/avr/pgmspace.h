// Flash memory is ordinary memory on the host.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define PROGMEM
#define PGM_P const char*
#define PGM_VOID_P const void*
#define PSTR(text) (text)

#define pgm_read_byte(address) (*(const uint8_t*)(address))
#define pgm_read_dword(address) (*(const uint32_t*)(address))
#define pgm_read_float(address) (*(const float*)(address))
#define pgm_read_ptr(address) (*(void* const*)(address))
#define pgm_read_byte_near pgm_read_byte
#define pgm_read_word_near pgm_read_word
#define pgm_read_dword_near pgm_read_dword

// An AVR pointer is one word, so sketches read tables of strings with this function too.
inline uint16_t pgm_read_word(const void* address) { return *static_cast<const uint16_t*>(address); }
template <class Element>
uintptr_t pgm_read_word(Element* const* address) {
    return reinterpret_cast<uintptr_t>(*address);
}

#define memcmp_P memcmp
#define memcpy_P memcpy
#define snprintf_P snprintf
#define sprintf_P sprintf
#define sscanf_P sscanf
#define strcasecmp_P strcasecmp
#define strcat_P strcat
#define strchr_P strchr
#define strcmp_P strcmp
#define strcpy_P strcpy
#define strlen_P strlen
#define strncasecmp_P strncasecmp
#define strncat_P strncat
#define strncmp_P strncmp
#define strncpy_P strncpy
#define strnlen_P strnlen
#define strtok_P strtok
#define vsnprintf_P vsnprintf

// Unlike the C++ overloads of strstr, this returns a mutable pointer for a constant text.
inline char* strstr_P(const char* text, const char* pattern) { return const_cast<char*>(strstr(text, pattern)); }
