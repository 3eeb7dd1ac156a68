from fleet._core.job import PaddleCloudRoleMaker, Role, RoleMakerBase, UserDefinedRoleMaker
