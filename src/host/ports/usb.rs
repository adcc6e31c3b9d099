//! Which USB interface of a known modem accepts AT commands, from vendors' manuals and ModemManager's port tables.

use serde::Serialize;

const HUAWEI: u16 = 0x12d1;
const VENDOR_SPECIFIC_CLASS: u8 = 0xff;

/// The sysfs attributes of the USB interface behind a port.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct UsbInterface {
    #[serde(serialize_with = "serialize_hex")]
    pub vendor_id: u16,
    #[serde(serialize_with = "serialize_hex")]
    pub product_id: u16,
    pub interface: Option<u8>,
    #[serde(skip)]
    pub class: Option<u8>,
    #[serde(skip)]
    pub protocol: Option<u8>,
    pub manufacturer: Option<String>,
    pub product: Option<String>,
    pub serial: Option<String>,
}

fn serialize_hex<S: serde::Serializer>(id: &u16, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{id:04x}"))
}

/// Vendor, product, name, and the AT interfaces with the main one first.
pub const MODEMS: &[(u16, u16, &str, &[u8])] = &[
    (0x1e0e, 0x9001, "SIMCom SIM7000, SIM7100 or SIM7600", &[2, 3]),
    (0x1e0e, 0x9011, "SIMCom SIM7600 or A7600", &[4, 5]),
    (0x1e0e, 0x9205, "SIMCom SIM7070, SIM7080 or SIM7090", &[2, 3]),
    (0x1e0e, 0x9206, "SIMCom SIM7070, SIM7080 or SIM7090", &[2, 5]),
    (0x2c7c, 0x0121, "Quectel EC21", &[2, 3]),
    (0x2c7c, 0x0125, "Quectel EC25 or EG25", &[2, 3]),
    (0x2c7c, 0x0191, "Quectel EG91", &[2, 3]),
    (0x2c7c, 0x0195, "Quectel EG95", &[2, 3]),
    (0x2c7c, 0x0296, "Quectel BG96", &[2, 3]),
    (0x2c7c, 0x0306, "Quectel EG06", &[2, 3]),
    (0x2c7c, 0x0512, "Quectel EG12", &[2, 3]),
    (0x2c7c, 0x0800, "Quectel RM500", &[2, 3]),
    (0x1546, 0x1102, "u-blox SARA-U2 or LISA-U2", &[0, 2, 4]),
    (0x1bc7, 0x1201, "Telit LE910C1", &[4, 5]),
];

/// USB-to-UART bridges, which may connect to a module such as the SIM800L.
const BRIDGES: &[(u16, u16, &str)] = &[
    (0x0403, 0x6001, "FTDI FT232R"),
    (0x0403, 0x6015, "FTDI FT-X"),
    (0x067b, 0x2303, "Prolific PL2303"),
    (0x10c4, 0xea60, "Silicon Labs CP210x"),
    (0x1a86, 0x7523, "WCH CH340"),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    At,
    /// Also accepts AT commands, but URCs may go to the main interface.
    SecondAt,
    /// Diagnostics, GNSS or audio.
    Other,
    Bridge,
}

impl UsbInterface {
    /// Returns the name of a known device, and the role of this interface if that is known too.
    pub fn identify_device(&self) -> Option<(&'static str, Option<Role>)> {
        let id = (self.vendor_id, self.product_id);
        if let Some(&(.., name, interfaces)) = MODEMS.iter().find(|modem| (modem.0, modem.1) == id) {
            let get_role = |number| match interfaces.iter().position(|&known| known == number) {
                Some(0) => Role::At,
                Some(_) => Role::SecondAt,
                None => Role::Other,
            };
            return Some((name, self.interface.map(get_role)));
        }
        if self.vendor_id == HUAWEI {
            return Some(("Huawei", self.get_huawei_role()));
        }
        BRIDGES.iter().find(|bridge| (bridge.0, bridge.1) == id).map(|bridge| (bridge.2, Some(Role::Bridge)))
    }

    /// Huawei's interface numbers vary, but the protocol field gives the role, except on older devices.
    fn get_huawei_role(&self) -> Option<Role> {
        match self.protocol.filter(|_| self.class == Some(VENDOR_SPECIFIC_CLASS))? {
            0x02 => Some(Role::At),
            0x01 => Some(Role::SecondAt),
            0x03 | 0x05 | 0x14 => Some(Role::Other),
            _ => None,
        }
    }
}
