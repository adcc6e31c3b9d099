//! Packs 7-bit codes into a little-endian bit stream and back, eight at a time.

pub const SEPTETS_MAX: usize = 160;
pub const OCTETS_MAX: usize = 140;

/// One part's user data, with padding so that the last seven octets can be accessed as one 64-bit word.
pub type Packed = [u8; OCTETS_MAX + 4];
pub type Unpacked = [u8; SEPTETS_MAX];

pub fn count_packed_octets(septets: usize) -> usize {
    (septets * 7).div_ceil(8)
}

/// Returns the number of septets that a header of `octets` octets occupies, including its fill bits.
pub fn count_header_septets(octets: usize) -> usize {
    (octets * 8).div_ceil(7)
}

#[inline]
pub fn pack(septets: &Unpacked, packed: &mut Packed) {
    let mut words = [0; SEPTETS_MAX / 8];
    for (word, chunk) in words.iter_mut().zip(septets.as_chunks().0) {
        let singles = u64::from_le_bytes(*chunk);
        let pairs = singles & 0x007F_007F_007F_007F | (singles & 0x7F00_7F00_7F00_7F00) >> 1;
        let quads = pairs & 0x0000_3FFF_0000_3FFF | (pairs & 0x3FFF_0000_3FFF_0000) >> 2;
        *word = quads & 0x0FFF_FFFF | (quads & 0x0FFF_FFFF_0000_0000) >> 4;
    }
    for (index, word) in words.iter().enumerate() {
        packed[7 * index..][..8].copy_from_slice(&word.to_le_bytes());
    }
}

#[inline]
pub fn unpack(packed: &Packed) -> Unpacked {
    let mut septets = [0; SEPTETS_MAX];
    for (index, chunk) in septets.as_chunks_mut().0.iter_mut().enumerate() {
        let word = u64::from_le_bytes(*packed[7 * index..].first_chunk().expect("`Packed` is padded to a whole word"));
        let quads = word & 0x0FFF_FFFF | word << 4 & 0x0FFF_FFFF_0000_0000;
        let pairs = quads & 0x0000_3FFF_0000_3FFF | quads << 2 & 0x3FFF_0000_3FFF_0000;
        *chunk = (pairs & 0x007F_007F_007F_007F | pairs << 1 & 0x7F00_7F00_7F00_7F00).to_le_bytes();
    }
    septets
}
