// An alarm that sends an SMS whenever its contact opens, and reports only what it knows about the result.
// docs/firmware.md shows how to build it for the host and how to sweep it.

const char RECIPIENT[] = "+447700900123";
const uint8_t CONTACT_PIN = 2;
const uint8_t MODEM_RESET_PIN = 4;
const int MAX_ATTEMPTS = 3;
const unsigned long COMMAND_TIMEOUT_MS = 5000;
const unsigned long SUBMIT_TIMEOUT_MS = 60000;
const unsigned long START_TIMEOUT_MS = 60000;
const unsigned long RETRY_DELAY_MS = 10000;
const char CTRL_Z = 0x1a;
const char ESCAPE = 0x1b;

enum class Result { Sent, Refused, Unknown };

volatile unsigned int triggerCount = 0;
unsigned int handledCount = 0;

void countTrigger() { triggerCount = triggerCount + 1; }

// Reads the next line that is not empty, or the prompt. Returns an empty string after `timeoutMs` since `startMs`.
String readLine(unsigned long startMs, unsigned long timeoutMs) {
    String line;
    while (millis() - startMs < timeoutMs) {
        int character = Serial1.read();
        if (character == '\r' || character == '\n') {
            if (line.length() > 0) return line;
        } else if (character >= ' ' && character <= '~' && (character != ' ' || line.length() > 0)) {
            line += static_cast<char>(character);
            if (line == ">") return line;
        }
    }
    return "";
}

// Returns the first line that starts with `expected` or is an error, or an empty string after the timeout.
String waitForLine(const char* expected, unsigned long timeoutMs) {
    unsigned long startMs = millis();
    String line;
    do {
        line = readLine(startMs, timeoutMs);
    } while (line.length() > 0 && !line.startsWith(expected) && line.indexOf("ERROR") < 0);
    return line;
}

String sendCommand(const String& command, const char* expected) {
    delay(50);
    while (Serial1.available()) Serial1.read();
    Serial1.print(command + '\r');
    return waitForLine(expected, COMMAND_TIMEOUT_MS);
}

// The modem may have restarted, or may be at a prompt, so every attempt configures it.
bool configureModem() {
    const char* const COMMANDS[] = {"ATE0", "AT+CMEE=1", "AT+CMGF=1", "AT+CSCS=\"GSM\"", "AT+CSMP=17,167,0,0"};
    Serial1.write(ESCAPE);
    for (const char* command : COMMANDS) {
        if (sendCommand(command, "OK") != "OK") return false;
    }
    return true;
}

// A modem or SIM that is still starting answers with errors, so those are retried.
bool openPrompt() {
    for (unsigned long startMs = millis(); millis() - startMs < START_TIMEOUT_MS; delay(1000)) {
        if (!configureModem()) continue;
        String line = sendCommand(String("AT+CMGS=\"") + RECIPIENT + '"', ">");
        if (line.indexOf("ERROR") < 0) return line == ">";
    }
    return false;
}

void resetModem() {
    digitalWrite(MODEM_RESET_PIN, LOW);
    delay(200);
    digitalWrite(MODEM_RESET_PIN, HIGH);
}

// Only these errors show that the network has refused the message. After any other it may have the message.
bool isRefusal(const String& line) {
    const int REFUSAL_CODES[] = {1, 21, 41, 42, 331};
    for (int code : REFUSAL_CODES) {
        if (line == String("+CMS ERROR: ") + code) return true;
    }
    return false;
}

Result submitMessage(const String& text) {
    if (!openPrompt()) {
        resetModem();
        return Result::Refused;
    }
    Serial1.print(text + CTRL_Z);
    // Only a message reference proves the submission. A bare OK does not.
    String line = waitForLine("+CMGS:", SUBMIT_TIMEOUT_MS);
    if (line.startsWith("+CMGS:")) return Result::Sent;
    if (line.length() == 0) resetModem();
    return isRefusal(line) ? Result::Refused : Result::Unknown;
}

void sendAlarm(const String& text) {
    Serial.println("QUEUED " + text);
    Result result = submitMessage(text);
    // A retry after an unknown result could send the alarm twice.
    for (int attempt = 2; attempt <= MAX_ATTEMPTS && result == Result::Refused; attempt++) {
        delay(RETRY_DELAY_MS);
        result = submitMessage(text);
    }
    Serial.println((result == Result::Sent ? "SENT " : result == Result::Refused ? "FAILED " : "UNKNOWN ") + text);
}

void setup() {
    Serial.begin(115200);
    Serial1.begin(115200);
    Serial.println(F("Alarm started"));
    digitalWrite(MODEM_RESET_PIN, HIGH);
    pinMode(MODEM_RESET_PIN, OUTPUT);
    pinMode(CONTACT_PIN, INPUT_PULLUP);
    attachInterrupt(digitalPinToInterrupt(CONTACT_PIN), countTrigger, RISING);
}

void loop() {
    if (handledCount != triggerCount) sendAlarm(String("Alarm ") + ++handledCount + ": contact open");
}
