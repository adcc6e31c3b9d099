// A sender for the JSON protocol, for texts of one part.
import { once } from "node:events";
import { constants, openSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { ReadStream } from "node:tty";

/** Writes `request`, and returns what is read until `expected`, an error or the timeout. */
async function sendCommand(modem, request, expected, timeoutMs) {
  const signal = AbortSignal.timeout(timeoutMs);
  let response = "";
  try {
    writeSync(modem.fd, request);
    while (!response.includes(expected) && !response.includes("ERROR")) {
      response += await once(modem.stream, "data", { signal });
    }
  } catch {
    // The caller decides from the partial response.
  }
  return response;
}

function encodeMessage(to, text) {
  const toHex = (value) => value.toString(16).padStart(2, "0");
  const digits = to.replace("+", "");
  const address = (digits + "F".repeat(digits.length % 2)).replace(/(.)(.)/g, "$2$1");
  const data = Buffer.from(text, "utf16le").swap16();
  return `000100${toHex(digits.length)}91${address}0008${toHex(data.length)}${data.toString("hex")}`.toUpperCase();
}

/** Returns the message's state, or undefined if there was no prompt. */
async function submit(pdu) {
  const fd = openSync(process.env.GSMRIG_PORT, constants.O_RDWR | constants.O_NOCTTY);
  const modem = { fd, stream: new ReadStream(fd).on("error", () => {}) };
  // The timer of an AbortSignal does not keep the process alive once the port is lost.
  const keepAlive = setInterval(() => {}, 60_000);
  try {
    await sendCommand(modem, "\x1bATE0+CMEE=1;+CMGF=0\r", "OK\r\n", 10_000);
    if (!(await sendCommand(modem, `AT+CMGS=${pdu.length / 2 - 1}\r`, ">", 10_000)).includes(">")) return undefined;
    return (await sendCommand(modem, `${pdu}\x1a`, "OK\r\n", 240_000)).includes("+CMGS:") ? "sent" : "unknown";
  } finally {
    clearInterval(keepAlive);
    modem.stream.destroy();
  }
}

async function sendMessage(pdu) {
  for (let attempt = 0; attempt < 30; attempt++) {
    // The digest then depends on the engine's random seed.
    await sleep(2000 * Math.random());
    const state = await submit(pdu).catch(() => undefined);
    if (state) return state;
  }
  return "failed";
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, to, text } = JSON.parse(line);
  console.log(JSON.stringify({ id, state: await sendMessage(encodeMessage(to, text)) }));
}
