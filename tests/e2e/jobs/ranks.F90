! The second rank has four times the work of the first. BINDING is 77, 90 or 2008.
program ranks
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  integer :: rank, error, round
  double precision :: before, waited, one, total
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  waited = 0
  one = 1
  do round = 1, 20
    call relax(one, 1000000 * (1 + 3 * rank))
    before = MPI_Wtime()
    call MPI_Allreduce(one, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    waited = waited + MPI_Wtime() - before
  end do
  print '(a, f9.6, a)', '{"mpi":', waited, '}'
  call MPI_Finalize(error)
end program

subroutine relax(x, steps)
  double precision :: x
  integer :: steps, step
  do step = 1, steps
    x = 1 / (1 + x) + 0.5d0
  end do
end subroutine
