// A sender for the JSON protocol, for texts of one part. A goroutine reads the modem.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode/utf16"
)

type modem struct {
	file   *os.File
	chunks chan string
}

func openModem() (*modem, error) {
	file, err := os.OpenFile(os.Getenv("GSMRIG_PORT"), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	chunks := make(chan string, 4096)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 4096)
		for {
			length, err := file.Read(buffer)
			if err != nil {
				return
			}
			chunks <- string(buffer[:length])
		}
	}()
	return &modem{file, chunks}, nil
}

// sendCommand writes request, and returns what is read until expected, an error or the timeout.
func (m *modem) sendCommand(request, expected string, timeout time.Duration) string {
	m.file.WriteString(request)
	response := ""
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for !strings.Contains(response, expected) && !strings.Contains(response, "ERROR") {
		select {
		case chunk, isOpen := <-m.chunks:
			if !isOpen {
				return response
			}
			response += chunk
		case <-timer.C:
			return response
		}
	}
	return response
}

func encodeMessage(to, text string) string {
	digits := strings.TrimPrefix(to, "+")
	pdu := fmt.Sprintf("000100%02X91", len(digits))
	for index := 0; index < len(digits); index += 2 {
		pdu += string((digits + "F")[index+1]) + string(digits[index])
	}
	units := utf16.Encode([]rune(text))
	pdu += fmt.Sprintf("0008%02X", 2*len(units))
	for _, unit := range units {
		pdu += fmt.Sprintf("%04X", unit)
	}
	return pdu
}

// submit returns the message's state, or "" if there was no prompt.
func submit(pdu string) string {
	m, err := openModem()
	if err != nil {
		return ""
	}
	defer m.file.Close()
	m.sendCommand("\x1bATE0+CMEE=1;+CMGF=0\r", "OK\r\n", 10*time.Second)
	if !strings.Contains(m.sendCommand(fmt.Sprintf("AT+CMGS=%d\r", len(pdu)/2-1), ">", 10*time.Second), ">") {
		return ""
	}
	if strings.Contains(m.sendCommand(pdu+"\x1a", "OK\r\n", 4*time.Minute), "+CMGS:") {
		return "sent"
	}
	return "unknown"
}

func sendMessage(pdu string) string {
	for attempt := 0; attempt < 30; attempt++ {
		// The digest then depends on the runtime's random order of a map.
		for delay := range map[time.Duration]bool{1: true, 2: true, 3: true, 4: true} {
			time.Sleep(delay * 500 * time.Millisecond)
			break
		}
		if state := submit(pdu); state != "" {
			return state
		}
	}
	return "failed"
}

func main() {
	decoder := json.NewDecoder(os.Stdin)
	var message struct {
		ID       int
		To, Text string
	}
	for decoder.Decode(&message) == nil {
		fmt.Printf("{\"id\":%d,\"state\":%q}\n", message.ID, sendMessage(encodeMessage(message.To, message.Text)))
	}
}
