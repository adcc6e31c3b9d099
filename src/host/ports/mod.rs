//! The serial ports of this computer, from sysfs and the links under `/dev`. No port is opened.
//!
//! `serialport::available_ports` panics without sysfs, and omits the interface protocol that identifies Huawei's ports.

mod usb;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::Serialize;

use self::usb::{Role, UsbInterface};
use crate::base::text::escape_control_chars;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PortInfo {
    pub path: String,
    /// A name that survives a reset: the `by-id` link, or else the `by-path` link.
    pub stable_path: Option<String>,
    pub usb: Option<UsbInterface>,
    pub known_as: Option<&'static str>,
    pub role: Option<Role>,
    /// Whether this is the main AT port. `None` if that cannot be determined without opening the port.
    pub likely_at: Option<bool>,
}

/// `root` contains `sys` and `dev`. Unreadable entries are skipped.
pub fn list_ports(root: &Path) -> Vec<PortInfo> {
    let mut ports: Vec<_> =
        list_directory(&root.join("sys/class/tty")).iter().filter_map(|tty| read_port_info(root, tty)).collect();
    let get_stem_length = |path: &str| path.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    ports.sort_by_key(|port| {
        (port.usb.is_none(), port.path[..get_stem_length(&port.path)].to_owned(), port.path.len(), port.path.clone())
    });
    ports
}

fn read_port_info(root: &Path, tty: &Path) -> Option<PortInfo> {
    let name = tty.file_name()?.to_str()?;
    // Consoles and pseudo-terminals have no device, and type 0 is a reserved slot without a UART.
    let device = tty.join("device").canonicalize().ok()?;
    let node = root.join("dev").join(name).canonicalize().ok()?;
    if read_attribute(tty, "type").as_deref() == Some("0") {
        return None;
    }
    let usb = read_usb_interface(&device);
    let (known_as, role) =
        usb.as_ref().and_then(UsbInterface::identify_device).map_or((None, None), |(name, role)| (Some(name), role));
    let find_link = |directory: &str| {
        let link = list_directory(&root.join(directory))
            .into_iter()
            .find(|link| link.canonicalize().is_ok_and(|target| target == node))?;
        Some(format!("/{directory}/{}", link.file_name()?.to_str()?))
    };
    Some(PortInfo {
        path: format!("/dev/{name}"),
        stable_path: find_link("dev/serial/by-id").or_else(|| find_link("dev/serial/by-path")),
        likely_at: role.filter(|&role| role != Role::Bridge).map(|role| role == Role::At),
        usb,
        known_as,
        role,
    })
}

/// An ACM port's device is the interface itself, and a usb-serial port's is one directory below it.
fn read_usb_interface(device: &Path) -> Option<UsbInterface> {
    let interface = device.ancestors().take(2).find(|directory| directory.join("bInterfaceNumber").exists())?;
    let parent = interface.parent()?;
    let read_id = |name| u16::from_str_radix(&read_attribute(parent, name)?, 16).ok();
    let read_octet = |name| u8::from_str_radix(&read_attribute(interface, name)?, 16).ok();
    Some(UsbInterface {
        vendor_id: read_id("idVendor")?,
        product_id: read_id("idProduct")?,
        interface: read_octet("bInterfaceNumber"),
        class: read_octet("bInterfaceClass"),
        protocol: read_octet("bInterfaceProtocol"),
        manufacturer: read_attribute(parent, "manufacturer"),
        product: read_attribute(parent, "product"),
        serial: read_attribute(parent, "serial"),
    })
}

fn read_attribute(directory: &Path, name: &str) -> Option<String> {
    let bytes = fs::read(directory.join(name)).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
}

fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

impl fmt::Display for PortInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = match self.role {
            Some(Role::At) => "the likely AT port",
            Some(Role::SecondAt) => "a second AT port",
            Some(Role::Other) => "not an AT port",
            Some(Role::Bridge) => "a serial adapter, which may lead to a modem",
            None => "purpose unknown",
        };
        let mut lines = vec![match (&self.usb, self.known_as) {
            (None, _) => "a built-in serial port".to_owned(),
            (_, name) => format!("{}: {role}", name.unwrap_or("a USB device")),
        }];
        if let Some(usb) = &self.usb {
            let mut fields = vec![format!("USB {:04x}:{:04x}", usb.vendor_id, usb.product_id)];
            fields.extend(usb.interface.map(|number| format!("interface {number}")));
            fields.extend([&usb.manufacturer, &usb.product].into_iter().flatten().cloned());
            fields.extend(usb.serial.as_ref().map(|serial| format!("serial {serial}")));
            lines.push(fields.join(", "));
        }
        lines.extend(self.stable_path.clone());
        let lines: Vec<_> = lines.iter().map(|line| escape_control_chars(line)).collect();
        write!(f, "{:<14} {}", escape_control_chars(&self.path), lines.join(&format!("\n{:15}", "")))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;
    use crate::host::ports::usb::MODEMS;

    /// A temporary directory with the layout of `/sys` and `/dev`.
    struct MockSysfs(TempDir);

    impl MockSysfs {
        fn new() -> MockSysfs {
            MockSysfs(TempDir::new().unwrap())
        }

        fn write_file(&self, path: &str, content: impl AsRef<[u8]>) {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }

        fn create_link(&self, link: &str, target: &str) {
            let link = self.0.path().join(link);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(self.0.path().join(target), link).unwrap();
        }

        fn add_port(&self, name: &str, device: &str) {
            self.write_file(&format!("{device}/uevent"), "");
            self.create_link(&format!("sys/class/tty/{name}/device"), device);
            self.write_file(&format!("dev/{name}"), "");
        }

        fn add_usb_port(&self, name: &str, id: &str, interface: u8, protocol: u8) {
            let device = format!("sys/devices/{id}");
            let directory = format!("{device}/1-1:1.{interface}");
            self.write_file(&format!("{device}/idVendor"), format!("{}\n", &id[..4]));
            self.write_file(&format!("{device}/idProduct"), format!("{}\n", &id[5..]));
            self.write_file(&format!("{directory}/bInterfaceNumber"), format!("{interface:02x}\n"));
            self.write_file(&format!("{directory}/bInterfaceClass"), "ff\n");
            self.write_file(&format!("{directory}/bInterfaceProtocol"), format!("{protocol:02x}\n"));
            self.add_port(name, &if name.starts_with("ttyACM") { directory } else { format!("{directory}/{name}") });
        }

        fn list_ports(&self) -> Vec<PortInfo> {
            list_ports(self.0.path())
        }
    }

    #[test]
    fn role_is_derived_from_usb_interface() {
        let cases = [
            ("ttyACM0", "1546:1102", 0, 1, Some(Role::At)),
            ("ttyUSB0", "2c7c:0125", 0, 0xff, Some(Role::Other)),
            ("ttyUSB2", "2c7c:0125", 2, 0, Some(Role::At)),
            ("ttyUSB3", "2c7c:0125", 3, 0, Some(Role::SecondAt)),
            ("ttyUSB4", "1e0e:9011", 2, 0, Some(Role::Other)),
            ("ttyUSB5", "1e0e:9011", 4, 0, Some(Role::At)),
            ("ttyUSB6", "12d1:1506", 0, 1, Some(Role::SecondAt)),
            ("ttyUSB7", "12d1:1506", 3, 2, Some(Role::At)),
            ("ttyUSB8", "12d1:1001", 0, 0xff, None),
            ("ttyUSB9", "1a86:7523", 0, 2, Some(Role::Bridge)),
            ("ttyUSB10", "2341:0043", 2, 2, None),
        ];
        let sysfs = MockSysfs::new();
        for &(name, id, interface, protocol, _) in &cases {
            sysfs.add_usb_port(name, id, interface, protocol);
        }
        let actual: Vec<_> = sysfs.list_ports().into_iter().map(|port| (port.path, port.role)).collect();
        assert_eq!(actual, cases.map(|case| (format!("/dev/{}", case.0), case.4)));
    }

    #[test]
    fn port_info_has_usb_identity_and_preferred_stable_path() {
        let sysfs = MockSysfs::new();
        sysfs.add_usb_port("ttyUSB2", "2c7c:0125", 2, 0);
        sysfs.write_file("sys/devices/2c7c:0125/product", b"EC25\x1b[2J\xff\n");
        sysfs.create_link("dev/serial/by-path/usb-0:1:1.2", "dev/ttyUSB2");
        assert_eq!(sysfs.list_ports()[0].stable_path.as_deref(), Some("/dev/serial/by-path/usb-0:1:1.2"));

        sysfs.create_link("dev/serial/by-id/usb-Gone-if00", "dev/ttyUSB9");
        sysfs.create_link("dev/serial/by-id/usb-Quectel-if02", "dev/ttyUSB2");
        let port = &sysfs.list_ports()[0];
        let json = serde_json::to_value(port).unwrap();
        assert_eq!(json["stable_path"], "/dev/serial/by-id/usb-Quectel-if02");
        assert_eq!((&json["usb"]["product_id"], &json["likely_at"]), (&"0125".into(), &true.into()));
        assert!(port.to_string().contains(r"USB 2c7c:0125, interface 2, EC25<ESC>[2J"), "{port}");
    }

    #[test]
    fn consoles_and_absent_ports_are_omitted() {
        let sysfs = MockSysfs::new();
        assert_eq!(sysfs.list_ports(), []);
        sysfs.write_file("sys/class/tty/tty1/dev", "4:1");
        sysfs.write_file("dev/tty1", "");
        for (name, kind) in [("ttyS0", "4\n"), ("ttyS1", "0\n"), ("ttyS2", "4\n")] {
            sysfs.add_port(name, "sys/devices/serial8250");
            sysfs.write_file(&format!("sys/class/tty/{name}/type"), kind);
        }
        fs::remove_file(sysfs.0.path().join("dev/ttyS2")).unwrap();
        assert_eq!(sysfs.list_ports().iter().map(|port| &port.path[..]).collect::<Vec<_>>(), ["/dev/ttyS0"]);
    }

    #[test]
    fn the_udev_rule_names_the_main_interface_of_every_known_modem() {
        let rules = include_str!("../../../rig/99-gsmrig.rules");
        for (vendor, product, name, interfaces) in MODEMS {
            let vendor = format!("ATTRS{{idVendor}}==\"{vendor:04x}\"");
            let product = format!("{product:04x}");
            let rule = rules.lines().find(|line| line.starts_with(&vendor) && line.contains(&product)).expect(name);
            assert!(rule.ends_with(&format!("ENV{{.GSMRIG_AT}}=\"{:02x}\"", interfaces[0])), "{name}: {rule}");
        }
    }
}
