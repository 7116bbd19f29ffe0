{"285cded5-c4dd-42dc-8c11-04e2cc5f75da", "gdb.malformed_packet",
 "the packet is malformed.\nUse `set debug remote 1` in GDB to see what it sent."},
