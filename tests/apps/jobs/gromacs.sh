#!/bin/sh
# Makes md.tpr, a box of water, in the current folder.
set -eu
printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' '[ system ]' \
    water '[ molecules ]' > topol.top
printf '%s\n' integrator=md dt=0.001 nsteps=500 cutoff-scheme=Verlet coulombtype=PME rcoulomb=1.0 \
    rvdw=1.0 tcoupl=v-rescale tc-grps=System tau-t=0.1 ref-t=300 gen-vel=yes > md.mdp
gmx -quiet solvate -cs spc216.gro -box 3.724 3.724 3.724 -o water.gro -p topol.top
gmx -quiet grompp -f md.mdp -c water.gro -p topol.top -o md.tpr -maxwarn 2
