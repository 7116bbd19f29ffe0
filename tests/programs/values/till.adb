--  Numbers that are scaled, biased or packed, beside plain ones.
with Ada.Text_IO;
procedure Till is
   type Money is delta 0.01 digits 9;
   type Row is array (1 .. 3) of Integer;
   type Bits is array (1 .. 8) of Boolean with Pack;
   pragma Warnings (Off);
   type Year is range 2000 .. 2015 with Size => 4;
   type Nibble is range 0 .. 15;
   type Stamp is record
      Y : Year;
      N : Nibble;
   end record with Pack;
   procedure Post (Count : Natural; Amount : Money; R : Row; B : Bits; S : Stamp; Name : String) is
   begin
      Ada.Text_IO.Put_Line (Count'Img & Amount'Img & R (1)'Img & B (2)'Img & S.Y'Img & S.N'Img & Name); --  line: post
   end Post;
begin
   Post (3, 12.34, (10, 20, 30), (2 => True, others => False), (2009, 13), "north");
end Till;
