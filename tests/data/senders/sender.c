/* A sender for the JSON protocol, for ASCII texts of up to 70 characters that need no escapes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

static char response[4096];

static long get_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Writes `request`, and returns whether `expected` is read before an error or the timeout. */
static int send_command(int fd, const char *request, const char *expected, long timeout_ms) {
    long deadline = get_milliseconds() + timeout_ms;
    size_t length = 0;
    struct pollfd entry = {fd, POLLIN, 0};
    response[0] = 0;
    tcflush(fd, TCIFLUSH);
    if (write(fd, request, strlen(request)) < 0) return 0;
    while (!strstr(response, expected) && !strstr(response, "ERROR")) {
        long remaining = deadline - get_milliseconds();
        char byte;
        if (remaining <= 0 || length + 1 == sizeof response) return 0;
        if (poll(&entry, 1, remaining) <= 0 || read(fd, &byte, 1) <= 0) return 0;
        response[length++] = byte ? byte : ' ';
        response[length] = 0;
    }
    return strstr(response, expected) != NULL;
}

static const char *send_message(const char *digits, const char *text) {
    char pdu[512], command[32];
    size_t digit_count = strlen(digits);
    char *end = pdu + sprintf(pdu, "000100%02zX91", digit_count);
    for (size_t index = 0; index < digit_count; index += 2)
        end += sprintf(end, "%c%c", index + 1 < digit_count ? digits[index + 1] : 'F', digits[index]);
    end += sprintf(end, "0008%02zX", 2 * strlen(text));
    for (; *text; text++) end += sprintf(end, "00%02X", *text);
    sprintf(command, "AT+CMGS=%d\r", (int)(end - pdu) / 2 - 1);
    strcpy(end, "\x1a");

    for (int attempt = 0; attempt < 30; attempt++) {
        int fd = open(getenv("GSMRIG_PORT"), O_RDWR | O_NOCTTY);
        int has_prompt = fd >= 0 && send_command(fd, "\x1b" "ATE0+CMEE=1;+CMGF=0\r", "OK\r\n", 10000) &&
                         send_command(fd, command, ">", 10000);
        int is_sent = has_prompt && send_command(fd, pdu, "OK\r\n", 240000) && strstr(response, "+CMGS:");
        close(fd);
        if (has_prompt) return is_sent ? "sent" : "unknown";
        /* The digest then depends on random bytes, the process id and an address. */
        unsigned jitter = 0;
        getrandom(&jitter, sizeof jitter, 0);
        usleep(2000000 + (jitter + getpid() + ((size_t)&jitter >> 12)) % 1000000);
    }
    return "failed";
}

int main(void) {
    char line[512], digits[32], text[80];
    int id;
    while (fgets(line, sizeof line, stdin)) {
        text[0] = 0;
        sscanf(line, "{\"id\":%d,\"to\":\"+%31[0-9]\",\"text\":\"%79[^\"]", &id, digits, text);
        printf("{\"id\":%d,\"state\":\"%s\"}\n", id, send_message(digits, text));
        fflush(stdout);
    }
    return 0;
}
