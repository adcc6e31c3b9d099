// Checks the Arduino API layer against the behaviour that the Arduino reference documents. It exits with 0 if all
// holds.
#include <Arduino.h>
#include <EEPROM.h>
#include <IPAddress.h>
#include <SoftwareSerial.h>
#include <assert.h>
#include <avr/wdt.h>

#include <algorithm>
#include <string>

int interrupt_count;
// avr-libc leaves this name free.
int y1 = 1;

class MemoryStream : public Stream {
public:
    explicit MemoryStream(const char* text = "") : content(text) {}
    int available() override { return content.length(); }
    int peek() override { return content.isEmpty() ? -1 : content[0]; }
    int read() override {
        int value = peek();
        content.remove(0, 1);
        return value;
    }
    size_t write(uint8_t value) override { return content.concat(static_cast<char>(value)); }

    String content;
};

void check_strings() {
    assert(String("a") + 1 + 'c' + 2.5 + F("f") + static_cast<unsigned char>(7) == "a1c2.50f7");
    assert("x" + String(255, HEX) + String(-1, HEX) + String(-12) + String(1.256, 1) == "xffffffffff-121.3");
    String text = "  one,two,one \r\n";
    text.trim();
    assert(text.indexOf(',') == 3 && text.indexOf("one", 1) == 8 && text.indexOf("x") == -1);
    assert(text.lastIndexOf("one") == 8 && text.lastIndexOf("one", 7) == 0 && text.lastIndexOf('x') == -1);
    assert(text.substring(7, 4) == "two" && text.substring(8) == "one" && text.substring(99) == "");
    assert(text.startsWith("one") && text.endsWith(String("one")) && !String("a").endsWith(text));
    text.replace("one", "1");
    text += text;
    assert(text == "1,two,11,two,1" && text.toInt() == 1 && text[99] == '\0');
    char buffer[4];
    text.toCharArray(buffer, sizeof buffer);
    assert(strcmp(buffer, "1,t") == 0);
    // An empty string is true.
    assert(String() && String("a") < "b" && String("A").equalsIgnoreCase("a"));
    assert(IPAddress(10, 0, 0, y1).toString() == "10.0.0.1" && std::min(min(1, 2L), 3L) == 1);
}

void check_streams() {
    MemoryStream output;
    output.print(255, HEX);
    output.print(-3);
    output.printf("%s", "|");
    output.println(1.5, 3);
    assert(output.content == "FF-3|1.500\r\n");
    MemoryStream input("aab+CSQ: -17,2.5 line\nrest");
    assert(input.find("ab+") && input.parseInt() == -17 && input.parseFloat() == 2.5f);
    assert(input.readStringUntil('\n') == " line" && !input.findUntil("t", "s"));
    unsigned long start_time = millis();
    assert(input.readString() == "t");
    assert(millis() - start_time >= 1000 && millis() - start_time <= 1130);
    start_time = millis();
    for (int count = 0; count < 3000; count++) delay(1);
    assert(millis() - start_time >= 3000 && millis() - start_time <= 3010);
}

void check_pins() {
    pinMode(3, INPUT_PULLUP);
    assert(digitalRead(3) == HIGH && digitalRead(2) == LOW);
    attachInterrupt(digitalPinToInterrupt(2), [] { interrupt_count++; }, RISING);
    // A pulse of 1 ms is not missed, however long the loop has been idle.
    while (digitalRead(2) == LOW) {
    }
    assert(millis() == 60000);
    delay(5000);
    assert(interrupt_count == 2 && analogRead(A1) == 700);
}

void setup() {
    SoftwareSerial modem(7, 8);
    modem.begin(9600);
    if (EEPROM.read(0) == 0xff) {
        check_strings();
        check_streams();
        check_pins();
        modem.println("AT+CMGF=1");
        assert(modem.find("OK"));
        EEPROM.write(0, 1);
        wdt_enable(WDTO_2S);
        return;
    }
    // The watchdog has reset the board, and the modem has kept its mode. The reset pin then restarts the modem.
    modem.println("AT+CMGF?");
    assert(modem.find("+CMGF: 1"));
    digitalWrite(4, LOW);
    digitalWrite(4, HIGH);
    delay(5000);
    modem.println("AT+CMGF?");
    assert(modem.find("+CMGF: 0"));
    Serial.println("QUEUED done");
    modem.println("AT+CMGF=1;+CMGS=\"+447700900123\"");
    assert(modem.find('>'));
    modem.print("done\x1a");
    Serial.println("SENT done");
    delay(100);
    exit(0);
}

void loop() {}
