from fleet._core import L1Decay, L2Decay

L1DecayRegularizer, L2DecayRegularizer = L1Decay, L2Decay
