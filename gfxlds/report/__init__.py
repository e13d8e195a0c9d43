"""What gfxlds found, as frozen records. Text, JSON and HTML only format them."""
