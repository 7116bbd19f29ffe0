! Arrays that count from 1, lie in column order, or are reached through a descriptor.
subroutine relax(n, scale, fixed, name)
  integer, intent(in) :: n
  real(8), value :: scale
  real(8), intent(in) :: fixed(3)
  character(len=*), intent(in) :: name
  print *, n, scale, fixed, name ! line: relax
end subroutine

program grid
  integer :: board(2, 3) = reshape([11, 21, 12, 22, 13, 23], [2, 3])
  integer :: around(-1:1) = [4, 5, 6]
  integer, allocatable :: grown(:), absent(:), plane(:, :)
  real(16) :: quadruple = 1
  interface
    subroutine relax(n, scale, fixed, name)
      integer, intent(in) :: n
      real(8), value :: scale
      real(8), intent(in) :: fixed(3)
      character(len=*), intent(in) :: name
    end subroutine
  end interface
  allocate (grown(2:6), plane(2, 3))
  grown(:) = [1, 2, 3, 4, 5]
  plane(:, :) = board
  call relax(4, 0.5d0, [10d0, 20d0, 30d0], "north")
  call section(grown)
  call section(grown(::2))
  print *, board, around, grown, allocated(absent), plane, quadruple ! line: grid
  deallocate (grown, plane)
contains
  subroutine section(part)
    integer, intent(in) :: part(:)
    print *, part ! line: section
  end subroutine
end program
