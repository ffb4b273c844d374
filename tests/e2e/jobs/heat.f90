! A module procedure, an external one and an inlined one, for timing and annotating.
module Heat
  implicit none
contains
  subroutine Relax(u)
    real(8), intent(inout) :: u(:)
    integer :: i
    do i = 2, size(u) - 1
      u(i) = 0.5d0 * (u(i - 1) + u(i + 1)) + 1  ! relaxes
    end do
  end subroutine
end module

subroutine Time_Step(u, n)
  use Heat
  integer :: n
  real(8) :: u(n)
  call Relax(u)
  u(1) = 0
end subroutine

program model
  real(8), save :: u(1000000) = 0
  integer :: step
  do step = 1, 200
    call Time_Step(u, size(u))
  end do
  if (u(5) < 0) print *, u(5)
end program
